//! End-to-end tests, the stand-in gateway and the demo.
