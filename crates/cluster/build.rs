//! Generates the peer service from its definition.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../proto/acsd/peer");
    let definitions = protox::compile(["acsd/peer/v1/peer.proto"], ["../../proto"])?;
    tonic_prost_build::configure().bytes(".").build_transport(false).compile_fds(definitions)?;
    Ok(())
}
