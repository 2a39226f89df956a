//! A death that is certain: its quick checks, and the back-off.

const RECOVERED: &str = "
    up a
    dead a certain x3 +0 => prepare; restart
    up b x2 +2           => Event was dead, was restarted
";

super::scenarios! {
    the_back_off_is_nothing_then_ten_seconds_then_a_minute_within_the_budget: format!("{RECOVERED}
        dead b certain x10 +1 => prepare; restart
        up c x2 +2            => Event was dead, was restarted
        dead c certain x60 +1 => prepare; restart
        up d x2 +2            => Event was dead, was restarted
        dead d certain x3 +0  => Opened is dead: crash loop");
    a_back_off_that_has_passed_delays_nothing: format!("{RECOVERED}
        up b
        dead b certain x3 +0  => prepare; restart");
    a_living_process_keeps_the_cooldown: format!("{RECOVERED}
        hung b certain x3     => Opened is hung: the last restart was too recent
        hung b x7             => prepare; restart");
    a_cooldown_that_was_set_holds [backs_off: false]: format!("{RECOVERED}
        dead b certain x3     => Opened is dead: the last restart was too recent");
    a_supervisor_goes_first_and_then_the_back_off_applies: format!("{RECOVERED}
        dead b certain supervised x31 +1 => prepare; restart");
    quick_checks_do_not_confirm_a_death_that_is_in_doubt: "
        up a
        dead a certain x2 +0
        dead a x3 +5          => prepare; restart";
    a_newcomer_is_waited_for_and_its_failure_is_confirmed_afresh: "
        up a
        dead a certain x2 +0
        dead a certain coming x20 +5
        dead a certain x3 +0  => prepare; restart";
}
