//! acsctl

fn main() {}
