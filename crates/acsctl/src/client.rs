//! Calls to whichever node answers.
//!
//! A call moves from endpoint to endpoint until one gives a verdict or the time is up. Every write carries a request
//! id, so sending it again is harmless.

use crate::failure::{Failure, Result};
use crate::input;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout_at};
use tonic::metadata::AsciiMetadataValue;
use tonic::service::{Interceptor, interceptor::InterceptedService};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Response, Status};

const DEFAULT_TOKEN_FILES: [&str; 2] = ["acsd-data/admin.token", "acsd-demo/admin.token"];
/// How long a node may stay silent, to a connection or a ping, before the next one is tried.
const SILENCE: Duration = Duration::from_secs(3);
const LENGTHY: Duration = Duration::from_hours(1);
pub(crate) const PAUSE: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub(crate) struct Options {
    /// Any nodes of the cluster; the next is tried when one fails
    #[arg(long, global = true, env = "ACSCTL_ENDPOINTS", value_name = "URL[,URL...]")]
    #[arg(default_value = "http://127.0.0.1:7557")]
    endpoints: String,
    /// The file that holds the API token [default: acsd-data/admin.token or acsd-demo/admin.token]
    #[arg(long, global = true, env = "ACSCTL_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The certificates (PEM) to trust in place of the system's; makes https the default scheme
    #[arg(long, global = true, env = "ACSCTL_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The longest that one call may take, retries included
    #[arg(long, global = true, env = "ACSCTL_TIMEOUT", value_name = "DURATION")]
    #[arg(default_value = "15s", value_parser = input::duration)]
    timeout: Duration,
}

/// The largest answer: a finished read of a whole tree.
pub(crate) const MAX_ANSWER: usize = 256 << 20;

pub(crate) type Connection = InterceptedService<Channel, Bearer>;

#[derive(Clone)]
pub(crate) struct Bearer(Option<AsciiMetadataValue>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> std::result::Result<Request<()>, Status> {
        if let Some(token) = &self.0 {
            request.metadata_mut().insert("authorization", token.clone());
        }
        Ok(request)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Call<'a> {
    Read,
    /// A read in the middle of a wait, which outlasts a node's restart.
    Resume,
    /// A write, with its request id.
    Write(&'a str),
    /// An order about the cluster, which changes nothing more if it is repeated.
    Order,
    /// A read of all the data, which may outlast the timeout as long as its node answers pings.
    Lengthy,
}

pub(crate) struct Client {
    endpoints: Vec<Endpoint>,
    current: usize,
    channel: Option<Channel>,
    /// The first is in use; it is dropped for the next if the server refuses it.
    tokens: Vec<(PathBuf, AsciiMetadataValue)>,
    timeout: Duration,
}

impl Client {
    pub(crate) fn new(options: &Options) -> Result<Self> {
        let authority = options.ca_file.as_deref().map(input::read_text).transpose()?.map(Certificate::from_pem);
        let urls = options.endpoints.split(',').map(str::trim).filter(|url| !url.is_empty());
        let endpoints = urls.map(|url| endpoint(url, authority.as_ref())).collect::<Result<Vec<_>>>()?;
        if endpoints.is_empty() {
            return Err(Failure::Usage("--endpoints is empty; name a node, as in 127.0.0.1:7557".into()));
        }
        let token_files = match &options.token_file {
            Some(file) => vec![file.as_path()],
            None => DEFAULT_TOKEN_FILES.iter().map(Path::new).filter(|file| file.exists()).collect(),
        };
        let tokens = token_files.into_iter().map(|file| Ok((file.into(), bearer(file)?))).collect::<Result<_>>()?;
        Ok(Self { endpoints, current: 0, channel: None, tokens, timeout: options.timeout })
    }

    pub(crate) async fn call<T>(
        &mut self,
        call: Call<'_>,
        send: impl AsyncFn(Connection) -> std::result::Result<Response<T>, Status>,
    ) -> Result<T> {
        let deadline = Instant::now() + self.timeout;
        let mut problems = vec![String::new(); self.endpoints.len()];
        let (mut unreachable_in_a_row, mut maybe_applied) = (0, false);
        while Instant::now() < deadline {
            let silent = format!("no answer within --timeout {:?}", self.timeout);
            let problem = match timeout_at(deadline, self.connect()).await.unwrap_or_else(|_| Err(silent.clone())) {
                Err(problem) => {
                    unreachable_in_a_row += 1;
                    problem
                }
                Ok(connection) => {
                    let extra = if matches!(call, Call::Lengthy) { LENGTHY } else { Duration::ZERO };
                    let answer = timeout_at(deadline + extra, send(connection)).await;
                    let status = match answer.unwrap_or_else(|_| Err(Status::deadline_exceeded(silent))) {
                        Ok(response) => return Ok(response.into_inner()),
                        Err(status) => status,
                    };
                    if status.code() == Code::Unauthenticated && self.tokens.len() > 1 {
                        self.tokens.remove(0);
                        continue;
                    }
                    if !is_transient(&status) {
                        return Err(self.refusal(&status));
                    }
                    unreachable_in_a_row = 0;
                    // A node answers UNAVAILABLE only to a write that it has not proposed.
                    maybe_applied |= status.code() != Code::Unavailable || status.source().is_some();
                    status.source().map_or_else(|| status.message().into(), root_cause)
                }
            };
            problems[self.current] = problem;
            self.move_on();
            let patient =
                matches!(call, Call::Resume) || (maybe_applied && matches!(call, Call::Write(_) | Call::Order));
            if unreachable_in_a_row >= self.endpoints.len() && !patient {
                break;
            }
            if self.current == 0 {
                sleep(PAUSE).await;
            }
        }
        Err(self.gave_up(call, maybe_applied, &problems))
    }

    pub(crate) fn endpoint_count(&self) -> usize {
        self.endpoints.len()
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Leaves the current node for the next.
    pub(crate) fn move_on(&mut self) {
        self.channel = None;
        self.current = (self.current + 1) % self.endpoints.len();
    }

    async fn connect(&mut self) -> std::result::Result<Connection, String> {
        let channel = match self.channel.take() {
            Some(channel) => channel,
            None => self.endpoints[self.current].connect().await.map_err(|error| root_cause(&error))?,
        };
        self.channel = Some(channel.clone());
        Ok(InterceptedService::new(channel, Bearer(self.tokens.first().map(|(_, token)| token.clone()))))
    }

    pub(crate) fn refusal(&self, status: &Status) -> Failure {
        let remedy = "pass --token-file with the admin.token from the node's data directory";
        match (status.code(), self.tokens.first()) {
            (Code::InvalidArgument, _) => Failure::Usage(status.message().into()),
            (Code::Unauthenticated, Some((file, _))) => {
                Failure::Failed(format!("the node refused the token in {}; {remedy}", file.display()))
            }
            (Code::Unauthenticated, None) => {
                Failure::Failed(format!("there is no token at {}; {remedy}", DEFAULT_TOKEN_FILES.join(" or ")))
            }
            _ => Failure::Failed(status.message().into()),
        }
    }

    fn gave_up(&self, call: Call<'_>, maybe_applied: bool, problems: &[String]) -> Failure {
        let tried = self.endpoints.iter().zip(problems).filter(|(_, problem)| !problem.is_empty());
        let tried: String = tried.map(|(endpoint, problem)| format!("  {}: {problem}\n", endpoint.uri())).collect();
        match call {
            Call::Write(id) if maybe_applied => Failure::OutcomeUnknown(format!(
                "the change may or may not have been made\n{tried}\
                 run the command again with --request-id {id}, which cannot make it twice"
            )),
            Call::Order if maybe_applied => Failure::OutcomeUnknown(format!(
                "the order may or may not have been carried out\n{tried}see `acsctl status`, or give it again"
            )),
            _ if tried.contains("certificate") => Failure::Unavailable(format!(
                "no node could serve the request\n{tried}\
                 --ca-file needs the node's api-ca.crt, and --endpoints a name that is in its certificate"
            )),
            _ => Failure::Unavailable(format!(
                "no node could serve the request\n{tried}\
                 check that acsd is running, and that --endpoints has its API address and scheme (http or https)"
            )),
        }
    }
}

/// Whether another node, or this one later, might do better. Only a broken connection's status has a source.
pub(crate) fn is_transient(status: &Status) -> bool {
    status.source().is_some() || matches!(status.code(), Code::Unavailable | Code::DeadlineExceeded | Code::Cancelled)
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

fn endpoint(text: &str, authority: Option<&Certificate>) -> Result<Endpoint> {
    let wrong = |problem: String| Failure::Usage(format!("cannot use the endpoint {text}: {problem}"));
    let url = if text.contains("://") {
        text.to_owned()
    } else {
        let has_port = text.rsplit(']').next().is_some_and(|tail| tail.contains(':'));
        format!("http{}://{text}{}", if authority.is_some() { "s" } else { "" }, if has_port { "" } else { ":7557" })
    };
    let endpoint = Endpoint::from_shared(url).map_err(|error| wrong(root_cause(&error)))?;
    let endpoint = endpoint.connect_timeout(SILENCE).http2_keep_alive_interval(SILENCE / 3).keep_alive_timeout(SILENCE);
    let tls = match (endpoint.uri().scheme_str(), authority) {
        (Some("http"), _) => return Ok(endpoint),
        (Some("https"), Some(authority)) => ClientTlsConfig::new().ca_certificate(authority.clone()),
        (Some("https"), None) => ClientTlsConfig::new().with_native_roots(),
        _ => return Err(wrong("the scheme must be http or https".into())),
    };
    endpoint.tls_config(tls.timeout(SILENCE)).map_err(|error| wrong(root_cause(&error)))
}

fn bearer(file: &Path) -> Result<AsciiMetadataValue> {
    let text = input::read_text(file)?;
    let value = format!("Bearer {}", text.trim()).parse().ok().filter(|_| !text.trim().is_empty());
    value.ok_or_else(|| Failure::Usage(format!("{} must hold a token, on one line", file.display())))
}

#[cfg(test)]
mod tests {
    use super::endpoint;

    #[test]
    fn an_endpoint_may_lack_its_scheme_and_port() {
        let url = |text| endpoint(text, None).ok().map(|endpoint| endpoint.uri().to_string());
        assert_eq!(url("localhost").as_deref(), Some("http://localhost:7557/"));
        assert_eq!(url("[::1]").as_deref(), Some("http://[::1]:7557/"));
        assert_eq!(url("127.0.0.1:1").as_deref(), Some("http://127.0.0.1:1/"));
        assert_eq!(url("ftp://localhost"), None);
    }
}
