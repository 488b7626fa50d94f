//! A device's UDP socket, from which it keeps a NAT binding and on which it hears connection requests.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::UdpSocket;
use tokio::time::{Instant, timeout_at};

use crate::StartError;
use crate::device::Binding;
use crate::runner::Shared;

/// Opens the socket of device `index`, and returns the task that serves it until the fleet stops.
pub(crate) async fn open(fleet: Arc<Shared>, index: usize) -> Result<impl Future<Output = ()>, StartError> {
    let address = SocketAddr::new(fleet.address.ip(), 0);
    let cannot_listen = |cause| StartError::Listen { address, cause };
    let socket = UdpSocket::bind(address).await.map_err(cannot_listen)?;
    let local = socket.local_addr().map_err(cannot_listen)?;
    Ok(async move {
        fleet.stopping.run_until_cancelled(serve(&socket, local, &fleet, index)).await;
    })
}

async fn serve(socket: &UdpSocket, local: SocketAddr, fleet: &Shared, index: usize) {
    let (mut binding, mut buffer) = (Binding::default(), [0; 1500]);
    loop {
        if let Some((request, server)) = fleet.read(index, |device, _| device.keep_alive(&mut binding, rand::random()))
            && let Err(error) = socket.send_to(&request, server).await
        {
            tracing::debug!(%server, %error, "cannot send a STUN request");
        }
        let sent_at = Instant::now();
        loop {
            let period = fleet.read(index, |device, _| device.keep_alive_period(&binding)) / fleet.config.speed;
            let Ok(received) = timeout_at(sent_at + period, socket.recv(&mut buffer)).await else { break };
            if let Ok(length) = received {
                fleet.change(index, |device, now| device.receive_datagram(&mut binding, &buffer[..length], local, now));
            }
        }
    }
}
