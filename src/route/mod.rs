//! Choosing targets for a request.
