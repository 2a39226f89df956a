//! The demo that the README offers.

use std::process::Command;

use readiness_tests::binary;

#[test]
fn the_demo_tells_of_a_death_and_a_recovery() {
    let demo = binary("demo");
    let output = Command::new(&demo)
        .env("READINESS_TEST_BINARIES", demo.parent().unwrap())
        .output()
        .unwrap();
    let story = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{story}{}", String::from_utf8_lossy(&output.stderr));
    let answers: Vec<_> = story.split("GET /health: ").skip(1).map(|rest| &rest[..3]).collect();
    assert_eq!(answers, ["200", "503", "200"], "{story}");
    assert!(story.contains("Recovered after"), "{story}");
}
