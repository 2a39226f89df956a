//! One real gateway that serves several profiles.

use readiness_tests::real::with_hermes;

use crate::prober::{Printed, check, configure, run};

#[test]
#[ignore = "needs Hermes: run tests/real-world"]
fn a_served_profile_is_checked_through_the_gateway_that_serves_it_and_never_started() {
    with_hermes(|lab| {
        let (home, profile) = (lab.home(), lab.add_home(".hermes/profiles/work"));
        configure(lab, "hung_after_seconds = 0\nmissed_checks_before_action = 1", "");
        // Later versions give a profile no gateway of its own, and serve every one whatever the setting.
        let is_optional = home.hermes(&["--version"]).run().stdout.contains("v0.19.");
        if is_optional {
            profile.start_gateway().kill();
        }
        let (alone, starts) = (home.read("config.yaml"), profile.starts());
        home.append("config.yaml", "gateway: {multiplex_profiles: true}\n");
        let gateway = home.start_gateway();
        check(lab, 0).is_silent();

        let own_config = profile.read("config.yaml");
        profile.write("config.yaml", "model: [");
        check(lab, 1).says("config of the profile work: invalid config");
        profile.write("config.yaml", own_config);
        let of_profile = ["--home", profile.path().to_str().unwrap()];
        run(lab, &of_profile, 3).says("served by another gateway");
        assert_eq!(profile.starts(), starts);

        // Hermes 0.19.0 leaves the list of profiles in its state file.
        home.write("config.yaml", alone);
        gateway.kill();
        let said = check(lab, is_optional.into());
        said.says("back online");
        if is_optional {
            said.says("it has lost the profile work");
            run(lab, &["accept"], 0);
        }
        assert!(home.state()["served_profiles"].is_array());
        run(lab, &of_profile, if is_optional { 0 } else { 3 });
        assert_eq!(profile.gateway().is_some(), is_optional);
    });
}
