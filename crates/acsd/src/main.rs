//! acsd

fn main() {}
