//! What the page makes of a night, for a few targets and for a thousand.

use readiness_tests::{Sandbox, wait_for};
use serde_json::{Value, json};

use super::sample::{HOUR, Sample, with_work};
use super::{open, proxy, says};
use crate::real::browser::{Browser, ENTER, TAB};

/// The lowest ratio of contrast between any text and what is behind it, as WCAG reckons it.
const CONTRAST: &str = "(() => {
    const light = color => color.match(/[\\d.]+/g).slice(0, 3).map(it => it / 255)
        .map(it => it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4)
        .reduce((sum, it, n) => sum + it * [0.2126, 0.7152, 0.0722][n], 0.05);
    const behind = it => (color => color.startsWith('rgba') ? behind(it.parentElement) : color)(getComputedStyle(it).backgroundColor);
    return Math.min(...[...document.body.querySelectorAll('*')]
        .filter(it => it.checkVisibility() && [...it.childNodes].some(node => node.nodeValue?.trim()))
        .map(it => light(getComputedStyle(it).color) / light(behind(it))).map(it => Math.max(it, 1 / it)));
})()";

/// On a phone and a desktop, in light and dark. Gives the pictures in that order.
pub(super) fn look_at(browser: &Browser, name: &str) -> Vec<String> {
    let (mut pictures, mut backgrounds) = (Vec::new(), Vec::new());
    for (device, width) in [("phone", 390), ("desktop", 1100)] {
        for scheme in ["light", "dark"] {
            browser.resize(width, 800);
            browser.prefer(scheme);
            assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), width);
            let contrast = browser.evaluate(CONTRAST);
            assert!(contrast.as_f64().unwrap() >= 4.5, "{name} {scheme}: {contrast}");
            backgrounds.push(browser.evaluate("getComputedStyle(document.body).backgroundColor"));
            pictures.push(browser.screenshot(&format!("{name}-{device}-{scheme}")));
        }
    }
    assert_ne!(backgrounds[0], backgrounds[1]);
    pictures
}

fn tab_to(browser: &Browser, label: &str) {
    let focused = "document.activeElement.ariaLabel ?? document.activeElement.innerText";
    let is_reached = (0..30).any(|_| {
        browser.press(TAB);
        browser.evaluate(focused).as_str().unwrap().starts_with(label)
    });
    assert!(is_reached, "Tab never reaches {label}");
    assert_eq!(browser.evaluate("getComputedStyle(document.activeElement).outlineStyle"), "solid");
}

#[test]
#[ignore = "needs Chromium: run tests/real-world"]
fn a_night_is_told_in_words_and_can_be_read_by_keyboard() {
    let sandbox = Sandbox::new();
    let sample = Sample::start(&sandbox);
    sample.summarise(&sandbox, &sample.targets(), 0, "ok");
    let front = proxy(&sample.sidecar, with_work);
    let browser = open(&sandbox, &front.url("/ops/status"), &sample.sidecar);
    let at = |ago, words| format!("{}, {words}", sample.ago(ago).strftime("%a %H:%M"));
    let crash = at(5 * HOUR - 3, "down 12 s: killed, out of memory. Restarted. Telegram told.");
    browser.wait_for_text(&crash);
    says(&browser, &["2 of 5 need attention", "3 outages", "Slack not connected.", "95.37% up"]);
    says(
        &browser,
        &["so far: exited with an error. Restarted, 3 attempts. Crash loop. Telegram told."],
    );
    assert_eq!(
        browser.texts("#targets a"),
        ["coder", "support", "staging", "assistant", "website"]
    );
    let all = look_at(&browser, "targets");

    browser.press("/SLACK degr");
    assert_eq!(browser.texts("#targets a"), ["support"]);
    browser.press("x");
    assert_eq!(browser.texts("#targets .empty, #timeline .empty"), ["No target matches."; 2]);
    browser.press(&"\u{e003}".repeat(11));
    browser.press(&format!("{TAB} "));
    assert_eq!(browser.texts("#targets a"), ["coder", "support"]);
    browser.press(" ");
    tab_to(&browser, "coder");
    browser.press(ENTER);
    says(&browser, &["What to do", "Down", "0 of 3", "prober logs --target coder"]);
    tab_to(&browser, "Copy prober reset");
    browser.press(ENTER);
    wait_for("the copy", || browser.clipboard() == "prober reset --target coder");
    look_at(&browser, "crash-loop");

    browser.evaluate("history.back()");
    browser.wait_for_text("worst first");
    tab_to(&browser, "assistant");
    browser.press(ENTER);
    let text = browser.wait_for_text("Work is getting done");
    says(
        &browser,
        &[
            &crash,
            &at(8 * HOUR, "for 43 min: Telegram not connected. Telegram told."),
            &at(11 * HOUR, "unknown 5 min: the sidecar has no record of this time."),
            &at(16 * HOUR, "for 25 min: Stopped on purpose."),
            &at(19 * HOUR, "for 3 min: Slack not connected."),
            &sample.ago(19 * HOUR).strftime("%-d %B").to_string(),
        ],
    );
    says(&browser, &["All is well", "99.96%", "37 answered, 1 failed, 1 waiting", "38 delivered"]);
    says(&browser, &["full in about 9 d", "rising by 0.3 a minute", "3 of 3", "Newest snapshot"]);
    assert!(!text.contains("exited unexpectedly") && !text.contains("hung"), "{text}");
    assert_eq!(browser.count("#timeline li"), 5);
    let bars = ["process] i.bad", "model] i.bad", "model] i.warn", "platforms] i.bad"];
    assert!(matches!(bars.map(|it| browser.count(&format!("[data-check={it}"))), [1 | 2, 0, 0, 0]));
    assert_eq!((browser.count("[title]"), browser.count(".curve")), (0, 4));
    let one = look_at(&browser, "gateway");

    tab_to(&browser, "30 days");
    browser.press(ENTER);
    let hang = sample.ago(9 * 24 * HOUR).strftime("%H:%M, down 95 s: hung. Started afresh.");
    browser.wait_for_text(&hang.to_string());
    browser.screenshot("month");
    assert_eq!(browser.console(), json!([]));

    sample.summarise(&sandbox, &sample.targets(), 2 * HOUR, "failing");
    browser.wait_for_text("The prober has stopped running.");
    says(&browser, &["Up, but not watched", "Pages are not getting out.", "prober notify-test"]);
    browser.click("nav a");
    says(
        &browser,
        &["worst first", "Cannot tell", "4 not watched", "down at least 1 h 6 min: exited"],
    );
    look_at(&browser, "unwatched");

    // The manual's picture: all targets on a desktop, beside one of them on a phone.
    let part = |png: &str, width| {
        let style = format!("width:{width}px;height:900px;object-fit:cover;object-position:top");
        format!("<img src='data:image/png;base64,{png}' style='{style}'>")
    };
    let both = format!("<body style='margin:0'>{}{}", part(&all[2], 1100), part(&one[1], 390));
    browser.resize(1490, 900);
    browser.open(&format!("file://{}", sandbox.write("picture.html", both).display()));
    browser.screenshot("manual");
}

#[test]
#[ignore = "needs Chromium: run tests/real-world"]
fn of_a_thousand_targets_the_worst_come_first_and_few_are_drawn() {
    let sandbox = Sandbox::new();
    let sample = Sample::start(&sandbox);
    let targets = (0..1000).map(|n: i64| {
        let state = if n % 400 == 399 { "down" } else { "up" };
        let incidents = (1..=2).map(|it| sample.incident(it * 4 * HOUR + n, 30, json!({})));
        let more = json!({"state": state, "incidents": incidents.collect::<Value>()});
        sample.target(&format!("site-{n}"), "http", more)
    });
    sample.summarise(&sandbox, &targets.collect::<Vec<_>>(), 0, "ok");
    let browser = open(&sandbox, &sample.sidecar.url("/status"), &sample.sidecar);
    says(&browser, &["2 of 1,001 need attention", "2,001 outages"]);
    assert_eq!(browser.texts("#targets a")[..2], ["site-399", "site-799"]);
    assert!(browser.count("*") < 2000);
    let time = "(began => (draw(), document.body.offsetHeight, performance.now() - began))(performance.now())";
    let times =
        browser.evaluate(&format!("Array.from({{length: 9}}, () => {time}).sort((a, b) => a - b)"));
    println!("measured: {:.0} ms to draw 1,000 targets again", times[4].as_f64().unwrap());

    browser.click("[data-more=targets]");
    assert_eq!(browser.count("#targets a"), 120);
    browser.type_into("#filter", "site-999");
    assert_eq!(browser.texts("#targets a"), ["site-999"]);
    assert_eq!(browser.texts("#timeline a"), ["site-999"; 2]);
}

#[test]
#[ignore = "needs Chromium: run tests/real-world"]
fn markup_in_any_answer_is_shown_as_text_and_fits_a_small_phone() {
    const MARKUP: &str =
        "<img src=x onerror=alert(1)>'WWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWW";
    let sandbox = Sandbox::new();
    let sample = Sample::start(&sandbox);
    sample.summarise(&sandbox, &sample.targets(), 0, "failing");
    let front = proxy(&sample.sidecar, |path, response| {
        let words = ["telegram", "coder", "assistant", "tmux", "0.19.0", "killed, out of memory"];
        let spoil = |body: String, word| {
            body.replace(&format!("\"{word}\""), &json!(format!("{MARKUP}{word}")).to_string())
        };
        let body = words.iter().fold(response.body.clone(), spoil);
        if path == "/status" { response } else { response.with_body(body) }
    });
    let browser = open(&sandbox, &front.url("/ops/status"), &sample.sidecar);
    browser.resize(320, 568);
    let fits = |expected: &str| {
        browser.wait_for_text(expected);
        let page = "[document.images.length, document.documentElement.scrollWidth]";
        assert_eq!((browser.evaluate(page), browser.console()), (json!([0, 320]), json!([])));
    };
    fits(&format!("{MARKUP}telegram not connected"));
    browser.click("#targets a");
    fits(&format!("prober reset --target '{}coder'", MARKUP.replace('\'', r"'\''")));
    browser.click("nav a");
    browser.wait_for_text("worst first");
    browser.click("#targets a[href$=assistant]");
    fits(&format!("{MARKUP}0.19.0"));
}
