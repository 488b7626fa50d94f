//! End-to-end tests on the real programs. They are one binary, since linking is slow.

mod story;
