//! STUN and UDP connection requests, on loopback. A chaos test puts a real NAT in between.

use crate::bench::{Bench, LOOPBACK, new_id, until};
use crate::cluster::{add_owned_by, is_heard, pair};
use acs_sim::{Calling, Fleet, FleetConfig};
use acsd_state::Change;
use acsd_stun::{Attribute, Kind, Message, UdpRequest};
use acsd_waker::{Login, Settings};
use std::time::Duration;
use tokio::net::{TcpListener, UdpSocket};
use tokio::time::timeout;

fn with_stun() -> Settings {
    let login = |password: &str| Login { username: "wake".into(), password: password.into() };
    Settings {
        stun_listen: Some((LOOPBACK, 0).into()),
        logins: vec![login("wrong"), login("sesame")],
        ..Settings::default()
    }
}

/// A socket that, like a NAT, lets in only what comes from the STUN server.
async fn bind_through(server: &Bench, attributes: Vec<Attribute>) -> UdpSocket {
    let socket = UdpSocket::bind((LOOPBACK, 0)).await.unwrap();
    socket.connect(server.waker.stun_address().unwrap()).await.unwrap();
    socket.send(b"\x00\x01 not STUN").await.unwrap();
    socket.send(&Message { kind: Kind::Request, id: [1; 16], attributes }.encode()).await.unwrap();
    let response = Message::decode(&receive(&socket).await).unwrap();
    assert_eq!(response.attributes[0], Attribute::MappedAddress(socket.local_addr().unwrap()));
    socket
}

async fn receive(socket: &UdpSocket) -> Vec<u8> {
    let mut datagram = Vec::with_capacity(1500);
    timeout(Duration::from_secs(60), socket.recv_buf(&mut datagram)).await.unwrap().unwrap();
    datagram
}

#[tokio::test]
async fn a_simulated_device_is_woken_twice_in_a_row() {
    let (bench, acs) = (Bench::new(with_stun()).await, TcpListener::bind((LOOPBACK, 0)).await.unwrap());
    let config = FleetConfig {
        calling: Calling::Manual,
        stun: bench.waker.stun_address(),
        connection_request_login: acs_sim::Login::new("wake", "sesame"),
        ..FleetConfig::new(format!("http://{}/", acs.local_addr().unwrap()))
    };
    let (fleet, id) = (Fleet::start(config).await.unwrap(), new_id());
    let mapped = || fleet.device(0).value("InternetGatewayDevice.ManagementServer.UDPConnectionRequestAddress");
    let address = until("a binding", || mapped().filter(|address| !address.is_empty())).await;
    bench.inform(&id, LOOPBACK, &[("UDPConnectionRequestAddress", &address)]).await;
    for times in 1..=2 {
        let task = bench.give_task(&id).await;
        until("the request", || (fleet.device(0).ledger().connection_requests == times).then_some(())).await;
        bench.change(Change::ControlTask(task, acsd_state::Control::Cancel)).await;
    }
}

#[tokio::test]
async fn the_node_that_holds_the_binding_sends_for_the_owner() {
    let (owner, mut holder) = pair(with_stun()).await;
    holder.start_waking();
    // Even a node that owns nothing holds bindings.
    holder.node.hand_over().await;
    let (id, _) = add_owned_by(&owner, "").await;
    holder.node.barrier().await.unwrap();
    let socket =
        bind_through(&holder, vec![Attribute::Username(id.as_str().into()), Attribute::ConnectionRequestBinding]).await;
    is_heard(&holder).await;
    owner.give_task(&id).await;
    for is_signed in [false, true] {
        let (request, signed) = UdpRequest::decode(&receive(&socket).await, "sesame").unwrap();
        assert_eq!((&*request.username, signed), ("wake", is_signed));
    }
}

#[tokio::test]
async fn nothing_is_sent_to_an_address_that_is_not_the_devices_own_binding() {
    let (bench, bystander) = (Bench::new(with_stun()).await, UdpSocket::bind((LOOPBACK, 0)).await.unwrap());
    let (local, remote) = (new_id(), new_id());
    let address = bystander.local_addr().unwrap().to_string();
    bench.inform(&local, LOOPBACK, &[("UDPConnectionRequestAddress", &address)]).await;
    bench.is_unreachable(&local, "no node has had a STUN request from").await;

    let caller = [198, 51, 100, 7].into();
    bench.inform(&remote, caller, &[]).await;
    let impostor =
        bind_through(&bench, vec![Attribute::Username(remote.as_str().into()), Attribute::ConnectionRequestBinding])
            .await;
    let address = impostor.local_addr().unwrap().to_string();
    bench.inform(&remote, caller, &[("UDPConnectionRequestAddress", &address)]).await;
    bench.is_unreachable(&remote, "is a cluster node's address").await;
    for socket in [bystander, impostor] {
        assert!(socket.into_std().unwrap().recv(&mut [0; 1500]).is_err());
    }
}

#[tokio::test]
async fn the_operator_is_told_if_stun_is_off() {
    let (bench, device, id) =
        (Bench::new(Settings::default()).await, UdpSocket::bind((LOOPBACK, 0)).await.unwrap(), new_id());
    bench.inform(&id, LOOPBACK, &[("UDPConnectionRequestAddress", &device.local_addr().unwrap().to_string())]).await;
    bench.is_unreachable(&id, "no node has --stun-listen set").await;
}
