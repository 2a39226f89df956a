use proptest::prelude::*;

use super::*;

fn verdict(text: impl AsRef<[u8]>) -> Verdict {
    parse(text.as_ref()).err().unwrap_or(Verdict::Valid)
}

#[test]
fn what_hermes_loads_is_valid() {
    for text in [
        "",
        "# only a comment\n",
        "\u{feff}a: 1\r\nb: 2\r\n",
        "a: 1\na: 2\n",
        "base: &b {x: 1}\nuse:\n  <<: *b\n",
        "---\na: !!str 1\n...\n",
        "1: a\non: yes\n~: .inf\n",
        "a: [\n1,\n]\n",
        "a:\t1\n",
        "agent:\n  prompt: \"one\ntwo\"\n",
        "a: \"x\"# note",
        "a: [-]",
        "a: !!set {x}",
        "a:\u{2028} b: 1\nc: 2",
        "a: 1\n&b: 2\n",
        "a:\n|\n text",
        "[]",
    ] {
        assert_eq!(verdict(text), Verdict::Valid, "{text:?}");
    }
}

#[test]
fn what_hermes_refuses_is_invalid() {
    for text in [
        &b"a:\n\tb: 1\n"[..],
        b"a: \"C:\\Users\"\n",
        b"a: [1\n",
        b"a: 1\n---\nb: 2\n",
        b"a: 1\n---\n",
        b"a: *nowhere\n",
        b"a: !foo 1\n",
        b"a: &b 1\nc: &b 2\n",
        b"<<: 1\n",
        b"a: !!python/object:os.x {}\n",
        b"a: {{ template }}\n",
        b"a: caf\xE9\n",
        b"\xFF\xFEa\0",
        b"a: \x1b\n",
    ] {
        assert!(
            matches!(verdict(text), Verdict::Invalid { .. }),
            "{:?}",
            text.escape_ascii().to_string()
        );
    }
    assert_eq!(verdict("a: 1\nb: c: d\n"), Verdict::Invalid { line: Some(2) });
    assert_eq!(verdict("- a\n"), Verdict::NotAMapping);
    assert_eq!(verdict("words\n"), Verdict::NotAMapping);
}

#[test]
fn a_number_is_a_duplicate_key_as_a_word_is() {
    let unique = |text: &str| parse_with(text.as_bytes(), Keys::Unique).err();
    assert_eq!(unique("42: a\n42: b"), Some(Verdict::Invalid { line: Some(2) }));
    assert_eq!(unique("42: a\n'42': b"), None);
}

#[test]
fn what_is_too_large_or_disputed_is_never_called_invalid() {
    let bomb = (1..12).fold("a0: &a0 [x]\n".to_owned(), |text, n| {
        format!("{text}a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))
    });
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(500_000), "*a,".repeat(10_000));
    let deep = format!("a: {}{}", "[".repeat(100_000), "]".repeat(100_000));
    let deep_block = format!("a:\n{}x", "- ".repeat(100_000));
    for text in [&bomb, &wide, &deep, &deep_block, "a: &a [*a]"] {
        assert_eq!(verdict(text), Verdict::PastLimits, "{:.40}", text);
    }
    for text in
        ["a: \"\\ud83d\"", "a: {b:,c}", "a: [?, b]", "<<: !foo {a: 1}", "a: !!pairs [[b]: c]"]
    {
        assert_eq!(verdict(text), Verdict::PastLimits, "{text}");
    }
    // ruamel takes these.
    for text in
        ["a: &b.c 1", "a: 1\n: 2", "[a, b]: 1", "a\u{2028}: 1", "a: {:b}", "a:\n -\r:", "&b?1"]
    {
        assert_eq!(verdict(text), Verdict::PastLimits, "{text}");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_mark_and_line_endings_change_no_verdict(text in "([ab]: |- |[ab1 \n\n\\[\\]{},#'\"&*]){0,24}") {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        prop_assert_eq!(verdict(windows), verdict(text));
    }
}
