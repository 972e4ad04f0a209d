//! The costly cases of `roles` in `tests/suite`.

mod servers;
