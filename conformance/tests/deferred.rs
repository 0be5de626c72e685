//! The suite on the deferred backend.

conformance::suite!(conformance::deferred::Deferred);
