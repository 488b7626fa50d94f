//! The program without a node. Having this test also makes `cargo test` build the binary for the end-to-end tests.

use std::process::Command;

#[test]
fn help_has_the_flags_that_scripts_rely_on() {
    let output = Command::new(env!("CARGO_BIN_EXE_acsd")).arg("--help").output().unwrap();
    let help = String::from_utf8(output.stdout).unwrap();
    let flags = "data-dir name cwmp-listen api-listen peer-listen cwmp-credentials-file no-starter-policies \
                 cluster-key-file join bootstrap-expect";
    for flag in flags.split(' ') {
        assert!(help.contains(&format!("--{flag}")), "--{flag} is not in:\n{help}");
    }
}
