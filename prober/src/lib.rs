//! A watchdog for AI agents that restarts what a restart can mend and pages for the rest.
