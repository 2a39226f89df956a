//! Reads a Hermes gateway into a readiness report. Internal to readiness-server and prober.
