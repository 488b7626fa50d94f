//! One connection request, from the device's record to an outcome that the operator can act on.

use crate::http::{Destination, Reply};
use crate::policy::Forbidden;
use crate::target::Target;
use crate::{Login, Shared};
use acsd_model::Vault;
use acsd_scheduler::{Outcome, Request};
use std::net::SocketAddr;
use url::Url;

/// The data model's limit is 256.
const MAX_URL_BYTES: usize = 1024;

impl Shared {
    pub(crate) async fn wake(&self, request: Request) -> Outcome {
        let target = match self.target(request.device) {
            Ok(target) => target,
            Err(cause) => return Outcome::Failed(cause),
        };
        if let Some(wait) = target.wait_instead_of(request, self.node.now()) {
            return Outcome::Deferred(wait);
        }
        // HTTP goes first as it is answered. Behind NAT, the policy usually rules it out at once.
        let outcome = match self.wake_by_http(&target, request.is_hurried).await {
            Ok(outcome) => outcome,
            Err(failure) => Box::pin(self.wake_by_udp(&target, failure)).await,
        };
        tracing::debug!(device_id = target.id.as_str(), ?outcome, "connection request");
        outcome
    }

    /// An error is a failure that UDP might get round.
    async fn wake_by_http(&self, target: &Target, is_hurried: bool) -> Result<Outcome, Outcome> {
        let destination = self.destination(target).await.map_err(Outcome::Failed)?;
        let address = destination.address;
        let mut call = self.http.call(destination, is_hurried);
        let mut reply = call.get().await?;
        if reply.status == 401 {
            let logins = self.logins_of(target).map_err(Outcome::Failed)?;
            for (tried, login) in logins.iter().enumerate() {
                reply = call.answer(reply, login).await?;
                if reply.status != 401 {
                    if tried > 0 && (reply.status == 503 || reply.is_success()) {
                        self.logins.remember(target.number, login);
                    }
                    break;
                }
            }
        }
        judge(&reply, address)
    }

    pub(crate) fn logins_of(&self, target: &Target) -> Result<Vec<Login>, String> {
        let stored = self.stored_login(target.number)?;
        Ok(self.logins.to_try(target.number, &target.id, &stored, &Vault::new(self.node.data_key())))
    }

    /// A host name is resolved here, once, and the address that was checked is the one that is dialled.
    async fn destination(&self, target: &Target) -> Result<Destination, String> {
        let text = target.setting("ConnectionRequestURL").ok_or("it has not reported a ConnectionRequestURL")?;
        let url = Url::parse(&text).map_err(|cause| format!("its ConnectionRequestURL is not a URL: {cause}"))?;
        if url.scheme() != "http" || text.len() > MAX_URL_BYTES {
            return Err(format!("its ConnectionRequestURL is not an http:// URL of at most {MAX_URL_BYTES} bytes"));
        }
        let mut refusal = "its ConnectionRequestURL names a host that has no address".to_owned();
        for address in self.http.resolve(&url).await? {
            match self.policy.read().check(address, target.caller) {
                Ok(()) => return Ok(Destination { address, url }),
                Err(why @ Forbidden::Elsewhere(_)) => {
                    refusal =
                        format!("its ConnectionRequestURL leads to {address}, which {why}; behind NAT it needs STUN")
                }
                Err(why) => refusal = format!("its ConnectionRequestURL leads to {address}, which {why}"),
            }
        }
        Err(refusal)
    }
}

fn judge(reply: &Reply, address: SocketAddr) -> Result<Outcome, Outcome> {
    let fail = |why: &str| Outcome::Failed(format!("{address} {why}"));
    match reply.status {
        _ if reply.is_success() => Ok(Outcome::Accepted),
        503 => Ok(Outcome::Busy),
        // UDP has the same logins, and would hide that they are wrong.
        401 => Ok(fail(
            "refused every connection request login that is known; set its ConnectionRequestUsername and \
             ConnectionRequestPassword, or add its login to --connection-request-credentials-file",
        )),
        status @ 300..=399 => Err(fail(&format!("answered HTTP {status}, and redirects are not followed"))),
        status => Err(fail(&format!("answered HTTP {status}"))),
    }
}
