//! The costly cases of `checks` in `tests/suite`.

mod merged;
mod protect;
mod rounds;
