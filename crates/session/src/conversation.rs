//! The phases of a session (TR-069 §3.7): the Inform, the device's turn, then ours.

use crate::inform::Informed;
use crate::link::Link;
use crate::run::Verdict;
use crate::{Ending, Host};
use acsd_cwmp::{AcsMessage, AcsRequest, AcsResponse, CpeMessage, CpeResponse, Fault, Header, Inform, fault_code};
use acsd_model::{DeviceId, TaskId};
use acsd_state::Reader;
use std::{net::IpAddr, sync::Arc};

const VERSIONS: [&str; 5] = ["1.4", "1.3", "1.2", "1.1", "1.0"];
/// A device has a few requests at most; one with more is looping.
const MAX_DEVICE_REQUESTS: usize = 256;
/// How often in a row a task may turn out to have changed under us.
const MAX_REPLANS: usize = 3;
const REQUEST_ID_STEM: &str = "acs";

/// A session whose Inform has been taken.
pub(crate) struct Conversation<R> {
    pub(crate) host: Arc<Host<R>>,
    pub(crate) link: Link,
    pub(crate) id: DeviceId,
    pub(crate) informed: Informed,
    requests_sent: u32,
}

/// A device's answer to one of our requests.
pub(crate) type Answer = Result<CpeResponse, Fault>;

pub(crate) async fn converse<R: Reader>(
    host: Arc<Host<R>>,
    link: Link,
    address: IpAddr,
    id: DeviceId,
    header: Header,
    inform: Inform,
) -> Ending {
    let phases = async {
        // The older namespaces have no header to answer with, and say the version themselves.
        let offered = header.supported_versions.filter(|_| header.namespace.0 >= 2);
        let use_version = offered.as_ref().and_then(|offered| pick_version(offered));
        let reply = Header { id: header.id, use_version, ..Header::default() };
        if offered.is_some() && reply.use_version.is_none() {
            return link.send(reply, refusal(fault_code::ACS_VERSION_INCOMPATIBLE)).await.map(drop);
        }
        let informed = crate::inform::take(&host, &link, address, &id, inform).await?;
        let mut conversation = Conversation { host, link, id, informed, requests_sent: 0 };
        conversation.device_turn(reply).await?;
        conversation.our_turn().await
    };
    phases.await.err().unwrap_or(Ending::Finished)
}

fn pick_version(offered: &[String]) -> Option<String> {
    VERSIONS.into_iter().find(|ours| offered.iter().any(|theirs| theirs.trim() == *ours)).map(String::from)
}

pub(crate) fn refusal(code: u32) -> AcsMessage {
    let text = fault_code::meaning(code).unwrap_or_default().into();
    AcsMessage::Fault(Fault { code, text, parameters: Vec::new() })
}

impl<R: Reader> Conversation<R> {
    /// Acknowledges the Inform, and answers the device's requests until it posts nothing.
    async fn device_turn(&mut self, mut header: Header) -> Result<(), Ending> {
        let mut reply = AcsMessage::Response(AcsResponse::Inform);
        for _ in 0..MAX_DEVICE_REQUESTS {
            let Some(post) = self.link.send(header, reply).await? else { return Ok(()) };
            let CpeMessage::Request(request) = post.body else {
                return Err(Ending::Breach("it sent an answer, but had been asked nothing".into()));
            };
            header = Header { id: post.header.id, ..Header::default() };
            reply = Box::pin(self.answer(request)).await?;
        }
        Err(Ending::Breach(format!("it made more than {MAX_DEVICE_REQUESTS} requests in one session")))
    }

    /// Works through the device's tasks, in their order.
    async fn our_turn(&mut self) -> Result<(), Ending> {
        // The device was woken for a task that this node may not have heard of yet.
        if self.informed.was_woken && self.next_task(&[]).is_none() {
            self.link.catch_up().await?;
        }
        let (mut passed_over, mut replans) = (Vec::new(), 0);
        while let Some(task) = self.next_task(&passed_over) {
            match Box::pin(self.run_step(task)).await? {
                Verdict::Advanced => replans = 0,
                Verdict::Changed if replans < MAX_REPLANS => replans += 1,
                Verdict::Changed | Verdict::NotRunnable => passed_over.push(task),
                Verdict::EndSession => break,
            }
        }
        Ok(())
    }

    fn next_task(&self, passed_over: &[TaskId]) -> Option<TaskId> {
        let Informed { device, last_task, .. } = self.informed;
        let now = self.link.now();
        self.host
            .state
            .view(|view| view.work_for(device, last_task, now))
            .into_iter()
            .find(|task| !passed_over.contains(task))
    }

    /// Sends a request, and yields the device's answer to that very request.
    pub(crate) async fn call(&mut self, request: AcsRequest) -> Result<Answer, Ending> {
        self.requests_sent += 1;
        let (method, id) = (request.name().to_owned(), format!("{REQUEST_ID_STEM}{}", self.requests_sent));
        let header = Header { id: Some(id.clone()), ..Header::default() };
        let post = self.link.send(header, AcsMessage::Request(request)).await?.ok_or(Ending::Interrupted)?;
        // Sloppy devices echo no id, or one of their own. Another of ours means a repeat, which proves nothing.
        let is_repeat =
            post.header.id.as_ref().is_some_and(|echo| echo.trim() != id && echo.starts_with(REQUEST_ID_STEM));
        match post.body {
            _ if is_repeat => Err(Ending::Breach(format!("it answered {method} with the id of another request"))),
            CpeMessage::Response(response) if response.name() == method => Ok(Ok(response)),
            CpeMessage::Fault(fault) => Ok(Err(fault)),
            CpeMessage::Response(other) => Err(Ending::Breach(format!("it answered {method} as {}", other.name()))),
            CpeMessage::Request(other) => Err(Ending::Breach(format!("it answered {method} with {}", other.name()))),
        }
    }
}
