//! What evidence shortens: the checks and the back-off of a certain death, and the wait for a proved hang.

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
    an_unknown_supervisor_goes_first: "
        up a
        dead a certain kept x7 +5 => prepare; restart";
    an_unknown_supervisor_goes_first_after_a_stop_too: "
        up a
        hung a kept stop-first x3 => prepare; stop
        dead a kept x7 +5         => start";
    its_successor_is_waited_for_and_adopted: "
        up a
        hung a kept stop-first x3 => prepare; stop
        dead a kept coming x20 +5
        up b x2 +2                => Event was hung, was restarted";
    a_hang_is_proved_by_stillness: "
        up a
        hung a still=0
        hung a still=8 +8
        hung a still=14 +6
        hung a still=16 +2        => prepare; restart";
    a_suspension_must_last_longer: "
        up a
        hung a suspended=0
        hung a suspended=29 x3 +10
        hung a suspended=31 +2    => prepare; restart";
    a_hung_process_that_works_keeps_its_time: "
        up a
        hung a still=0
        hung a x12 +10            => prepare; restart";
    a_wait_that_was_set_holds [proves_hangs: false]: "
        up a
        hung a still=0
        hung a still=99 x12 +10   => prepare; restart";
    prompted_probes_do_not_make_a_target_flaky: "
        hung a prompted x2 +5
        up a
        hung a prompted x2 +5
        up a
        hung a prompted x2 +5
        up a                      => Event has had 3 brief failures
        hung a prompted x2 +5
        up a
        hung a prompted x2 +5";
    a_fault_waits_from_when_the_sidecar_first_saw_it: "
        up a
        up a disk for=50
        up a disk x11 +50         => Opened needs attention";
    a_newcomer_is_waited_for_and_its_failure_is_confirmed_afresh: "
        up a
        dead a certain x2 +0
        dead a certain coming x20 +5
        dead a certain x3 +0  => prepare; restart";
}
