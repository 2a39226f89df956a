//! Degraded checks, the restarts that they earn, and how often a person is notified.

use std::time::Duration;

const NEVER: Duration = Duration::from_hours(9);
const STUCK: &str = "up a platform x11 => Opened needs attention: platform\n";
const RESTARTED_FOR_A_TURN: &str = "
    up a turn    => Opened needs attention: turn
    up a turn x2 => prepare; restart
    up b x2      => Event was degraded (turn), was restarted
";

super::scenarios! {
    a_degraded_check_must_last: "
        up a disk x10
        up a x20
        up a disk x11  => Opened needs attention: disk
        up a x6        => Resolved no longer has this trouble: disk (lasted 11 min)";
    a_hovering_check_is_one_incident:
        "up a disk x11 => Opened\n".to_owned() + &"up a x4\n up a disk\n".repeat(5) + "up a x6 => Resolved";
    reminders_come_at_growing_intervals: "
        dead a unrestartable x3   => Opened is dead: the prober cannot restart it
        dead a unrestartable x30  => Reminder is still dead after at least 32 min
        dead a unrestartable x60  => Reminder
        dead a unrestartable x120 => Reminder
        up b                  => Resolved is back online after at least 3 h 32 min";
    reminders_come_at_least_daily [remind_after: Duration::from_hours(20)]: "
        up a config           => Opened
        up a config x20 +3600 => Reminder still needs attention
        up a config x24 +3600 => Reminder";
    some_findings_are_reported_only_once: "
        up a aside     => Opened
        up a aside x100";
    an_outage_that_gets_worse_is_paged_again: "
        dead a held x3 => Opened
        dead a config  => Worse is dead: a restart would fail";
    a_live_target_is_not_restarted_over_its_disk [remind_after: NEVER]: "
        up a disk x11  => Opened
        up a disk x200";

    a_stuck_platform_earns_one_restart [remind_after: NEVER]: format!("{STUCK}
        up a platform x20 => prepare; restart
        up b platform x2  => Event was degraded (platform), was restarted
        up b platform x200");
    work_in_flight_puts_it_off_up_to_a_limit [remind_after: NEVER]:
        format!("{STUCK} up a platform busy x35 => prepare; restart");
    it_comes_as_soon_as_the_work_is_done: format!("{STUCK}
        up a platform busy x25
        up a platform     => prepare; restart");
    a_new_process_has_not_earned_it [remind_after: NEVER]: format!("{STUCK}
        up a platform x19
        up b platform x31 => prepare; restart");
    time_in_an_unknown_condition_earns_nothing: format!("{STUCK}
        unknown +1200
        up a platform");
    a_platform_that_comes_and_goes_is_not_stuck [remind_after: NEVER]:
        STUCK.to_owned() + &"up a\n up a platform x9\n".repeat(9);
    a_fault_that_outlasts_every_process_is_paged [max_restarts_per_hour: 99]: "
        up a disk x4
        up b disk x4
        up c disk x4
        up d disk x3 => Opened needs attention: disk";
    a_new_process_is_not_paged_for_the_last_ones_finding: "
        up a platform
        dead a work x30
        up b platform verify
        up b x20";
    a_stuck_turn_waits_for_healthy_work_to_end [remind_after: NEVER]: "
        up a turn busy      => Opened
        up a turn busy x60
        up a turn           => prepare; restart";
    work_that_never_ceases_holds_that_restart_for_an_hour [remind_after: NEVER]: "
        up a turn busy      => Opened
        up a turn busy x62  => prepare; restart";
    that_hour_begins_when_a_restart_becomes_the_cure [remind_after: NEVER]: "
        up a provider busy      => Opened
        up a provider busy x100
        up a turn busy x63      => prepare; restart";
    a_turn_that_sticks_again_at_once_is_escalated [remind_after: NEVER]: format!("{RESTARTED_FOR_A_TURN}
        up b turn => Worse needs attention: turn, again after a restart
        up b turn x200");
    it_is_escalated_too_when_the_provider_now_seems_to_be_the_cause: format!("{RESTARTED_FOR_A_TURN}
        up b provider => Worse needs attention: provider, again after a restart");
    a_turn_that_sticks_again_after_its_alert_has_ended_is_escalated [remind_after: NEVER]:
        format!("{RESTARTED_FOR_A_TURN}
        up b x5       => Resolved
        up b x60
        up b turn     => Opened needs attention: turn, again after a restart
        up b turn x30
        up b x6       => Resolved no longer has this trouble: turn (lasted 31 min)");
    a_turn_that_sticks_much_later_gets_a_restart_of_its_own: format!("{RESTARTED_FOR_A_TURN}
        up b x5      => Resolved
        up b x360
        up b turn    => Opened
        up b turn x2 => prepare; restart");
    no_turn_is_restarted_where_such_restarts_are_off [degraded_restart_after: Duration::ZERO]: "
        up a turn => Opened
        up a turn x20";
    a_host_checks_restart_keeps_to_the_cooldown: "
        up a mend
        up a port mend paused
        up a port mend => prepare; restart
        up b port x2   => Event was degraded (port), was restarted
        up b port mend";

    each_subject_is_news: "
        up a trivia            => Opened needs attention: trivia
        up a trivia payroll    => Opened needs attention: payroll
        up a payroll x6        => Resolved no longer has this trouble: trivia";
    each_new_cause_is_news_and_ends_no_other: "
        up a incomplete => Opened needs attention: incomplete
        up a none       => Opened needs attention: none
        up a none x20
        up a x6         => Resolved";
    a_graver_fault_ends_no_milder_one_but_is_ended_by_it: "
        up a disk x11 => Opened needs attention: disk
        up a full     => Opened needs attention: full
        up a full x9
        up a disk x6  => Resolved no longer has this trouble: full";
    a_check_that_has_gone_blind_resolves_nothing: "
        up a trivia    => Opened
        up a blind x3  => Opened needs attention: blind
        up a blind x20
        up a trivia x6 => Resolved no longer has this trouble: blind";
    data_that_is_lost_again_is_paged_again: "
        up a deleted => Opened
        up a
        up a deleted => Worse needs attention: deleted
        up a deleted x9
        up a x6      => Resolved";
    a_fault_that_comes_during_an_outage_is_news: "
        dead a unrestartable x3     => Opened
        dead a unrestartable trivia => Worse
        dead a unrestartable trivia x9";
    an_acknowledged_fault_is_silent_until_it_changes: "
        up a trivia         => Opened
        up a trivia ack
        up a trivia x2000
        up a trivia payroll => Opened needs attention: payroll
        up a x6             => Resolved
        up a trivia         => Opened
        up a trivia x30     => Reminder";
    so_is_an_acknowledged_outage: "
        dead a held x3     => Opened
        dead a held ack
        dead a held x100
        dead a config      => Worse
        dead a config x30  => Reminder";
    the_end_of_a_restore_that_was_cut_off_keeps_to_a_mute: "
        up a restored muted
        up a restored => Event has been restored";

    an_error_burst_ends_when_the_errors_stop: "
        up a errors=4 x3 => Opened needs attention: error burst: 12 errors
        up a errors=1 x9
        up a x6          => Resolved no longer has this trouble: error burst
        up a errors=1";
    a_trickle_of_errors_is_no_burst: "up a errors=1 x50 +600";
    a_sidecar_that_has_answered_is_started_again_at_once: "
        up a sidecar => repair; Opened needs attention: sidecar
        up a sidecar
        up a
        up a sidecar => repair";
    a_dead_sidecar_is_repaired_and_closed_whatever_the_target_does: "
        stopped a x3         => Event was stopped on purpose
        stopped a sidecar    => repair; Opened needs attention: sidecar
        stopped a sidecar x10 => repair
        stopped a x6         => Resolved no longer has this trouble: sidecar";
    nor_do_two_with_a_few_good_probes_between_them: "
        unknown
        up a x3
        unknown";
    two_unknown_probes_far_apart_page_nobody: "
        unknown
        dead a work x30
        unknown";

    a_mute_stops_pages_and_not_actions: "
        dead a muted x3 => prepare; restart
        up b muted x2
        up b x20";
    what_outlasts_a_mute_is_paged_after_it: "
        dead a unrestartable muted x9
        dead a unrestartable => Opened is dead";
    the_end_of_a_known_outage_is_kept_through_a_mute: "
        dead a unrestartable x3 => Opened
        up b muted          => Resolved";
}
