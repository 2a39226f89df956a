//! When a target is restarted, and how a recovery attempt goes.

use std::time::Duration;

/// Fails every other check until that is confirmed.
fn flapping(gap: u32, rounds: usize, end: &str) -> String {
    let round = |number| {
        let notification = if number == 3 { "Event has had 3 brief failures" } else { "" };
        format!("hung a +{gap}\n up a +{gap} => {notification}\n")
    };
    (1..=rounds).map(round).collect::<String>() + &format!("hung a +{gap} => {end}\n")
}

super::scenarios! {
    a_quick_recovery_is_one_message: "
        up a
        dead a x3 +5 => prepare; restart
        starting b +5
        up b x2 +5   => Event was dead, was restarted, and is back online after up to 25 s
        up b x100";
    a_successor_that_passes_for_the_dead_process_fails_no_interrupted_restart: "
        up a
        dead a x3 +5        => prepare; restart
        up a +1 interrupted
        up b x2 +5          => Event was dead, was restarted, and is back online";
    an_old_process_that_does_come_back_is_kept_after_an_interrupted_restart: "
        hung a x13 +10      => prepare; restart
        up a +1 interrupted
        up a +200           => Event is running, but restarting it failed";
    a_hang_must_last_for_checks_and_for_time: "
        hung a x2 +600
        up a
        hung a x13 +10 => prepare; restart";
    a_start_gets_its_grace: "starting a x6 => prepare; restart";
    a_start_that_makes_progress_is_paged_and_not_for_ever_left: "
        starting a progress=300 x6  => Opened is starting: its start is slow
        starting a progress=3599
        starting a progress=3600    => prepare; restart";
    a_start_whose_progress_ends_is_restarted: "
        starting a progress=300 x6  => Opened is starting: its start is slow
        starting a                  => prepare; restart";
    a_successor_that_makes_progress_is_not_stopped: "
        dead a x3                   => prepare; restart
        dead a progress=300 x5      => Opened is dead: its start is slow
        starting b progress=600 x9
        up b                        => Resolved is back online";
    nor_is_one_that_a_person_asked_for: "
        up a ask                    => prepare; restart
        starting b progress=300 x6  => Opened is starting: its start is slow";
    an_idle_exit_is_no_news: "up a\n stopped a idle x9\n up b\n stopped b idle x9";
    a_drain_gets_its_grace: "draining a x6 => prepare; restart";
    a_supervisor_goes_first: "dead a supervised x7 +5 => prepare; restart";
    failing_every_other_check_is_caught: flapping(60, 4, "prepare; restart");
    failing_every_other_check_is_caught_at_short_intervals: flapping(5, 12, "prepare; restart");
    flapping_that_cannot_be_mended_is_one_incident [max_restarts_per_hour: 0]:
        flapping(60, 4, "Opened is hung") + &"up a\n hung a\n".repeat(10) + "up a x3 => Resolved";
    a_good_check_does_not_excuse_a_failed_restart_of_a_flapping_target:
        flapping(60, 4, "prepare; restart") + "
        up a failed     => Opened is failing on and off: restarting it failed
        hung a
        up a x3         => Resolved";
    never_settling_is_paged: "starting a\n hung a\n".repeat(8) + "starting a => Opened is starting: it has not";

    level_2_follows_a_failed_command: "
        dead a x3       => prepare; restart
        dead a failed   => stop
        dead a done     => start
        dead a failed   => Opened is dead: restarting it failed
        up b            => Resolved is back online after at least 5 min";
    the_old_process_is_no_recovery: "
        hung a x3       => prepare; restart
        up a done x2    => Event is running, but restarting it failed";
    a_stop_just_after_a_restart_was_called_off_is_not_a_persons: "
        up a
        up a port mend => prepare; restart
        up a paused +2
        stopped a x3 +5 => Opened is down (stopped for a restart";
    the_stop_of_a_restore_is_no_news: "up a\n stopped a ordered restoring x5";
    a_late_successor_gets_its_whole_grace: "
        dead a x3       => prepare; restart
        dead a x4
        starting b x6   => stop";
    a_successor_found_by_a_later_run_gets_its_grace: "
        dead a x3       => prepare; restart
        starting b +3600
        up b x2         => Event was dead, was restarted";
    a_stop_that_was_cut_short_is_taken_up_at_once: "
        hung a x3       => prepare; restart
        hung a x2       => stop
        hung a +1       => stop
        dead a done     => start";
    nothing_is_started_beside_a_process_that_cannot_be_ended: "
        hung start-only x3       => Opened is hung: the prober cannot restart it (it may still be running
        hung start-only ask      => Event was not restarted: it may still be running
        hung start-only gone     => prepare; stop
        hung start-only gone done => start";
    a_failed_restart_is_not_followed_by_a_start_beside_the_old_process: "
        hung unstoppable x3      => prepare; restart
        hung unstoppable failed  => Opened is hung: restarting it failed";
    a_stop_that_succeeds_does_not_prove_the_process_gone: "
        hung x3                  => prepare; restart
        hung failed              => stop
        hung done                => Opened is hung: restarting it failed";
    a_process_that_outlives_its_target_is_ended_before_the_start: "
        dead a lingering x3      => prepare; restart
        dead a lingering failed  => stop
        dead a lingering +1      => stop
        dead a done              => start";
    nothing_is_started_beside_a_supervisors_process: "
        hung a supervised x3       => prepare; restart
        hung a supervised failed   => stop
        starting b supervised done
        up b supervised x2         => Event was hung, was restarted";
    a_failed_command_is_not_credited_with_a_nameless_recovery: "
        hung x3         => prepare; restart
        up failed       => Event is running, but restarting it failed";
    an_attempt_that_was_called_off_claims_no_restart: "
        hung a x3       => prepare; restart
        up a paused     => Event was hung, and is back online";

    a_deliberate_stop_is_reported_once: "
        up a
        stopped a x3    => Event was stopped on purpose
        stopped a x100";
    our_own_half_restart_is_no_deliberate_stop: "
        up a ask          => prepare; restart
        stopped a failed  => stop
        stopped a done    => start";
    our_own_stop_of_a_nameless_target_is_no_deliberate_stop: "
        hung supervised x3       => prepare; restart
        hung supervised failed   => stop
        stopped supervised done  => start";
    a_blocker_holds_a_restart_until_it_is_mended: "
        dead a config x3 => Opened is dead: a restart would fail (config)
        dead a config x9
        dead a           => prepare; restart";
    a_manual_restart_needs_force_past_a_blocker: "
        dead a config ask   => Event was not restarted: it would not start
        dead a config force => prepare; restart";
    a_request_that_meets_the_end_of_a_stale_attempt_is_not_lost: "
        dead a x3         => prepare; restart
        dead a failed     => stop
        dead a done       => start
        dead a ask +3600  => prepare; restart; Opened is dead: restarting it failed";
    a_pause_stops_actions_and_not_pages: "
        dead a paused x3 => Opened is dead: the prober is paused
        dead a paused x9
        dead a           => prepare; restart";
    a_person_at_work_is_left_alone: "hung a held x3 => Opened is hung: a person is at work";
    what_cannot_be_seen_is_never_started [remind_after: Duration::from_hours(9)]: "
        unknown x3       => Opened needs attention: it is unknown
        unknown x100";
}
