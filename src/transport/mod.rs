//! Carries out a plan, as a process or an HTTP request.
