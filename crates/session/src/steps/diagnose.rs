//! Diagnostics. One session asks for the test and ends, as only then does the device start it. Each later session looks
//! at the test's state: the event that the device sends does not say which test has ended, and some never send it.

use super::{fail_on, failure_at};
use crate::learning::clip;
use crate::run::{Attempt, Done, Halt};
use acsd_cwmp::fault_code;
use acsd_machine::Time;
use acsd_model::{Assignment, Diagnostic, Failure, Memo, Test, Value};
use acsd_state::Reader;

impl<R: Reader> Attempt<'_, R> {
    pub(super) async fn diagnose(&mut self, diagnostic: &Diagnostic) -> Result<Done, Halt> {
        let unknown_model = || Halt::Failed(Failure::finding("the device has not shown which data model it follows"));
        let object = diagnostic.object(self.stored.data_model.ok_or_else(unknown_model)?);
        let interface = diagnostic.interface.as_deref().map(|interface| self.names.fill(interface)).transpose()?;
        let diagnostic = Diagnostic { target: self.names.fill(&diagnostic.target)?, interface, ..*diagnostic };
        diagnostic.check().map_err(|remedy| failure_at(&diagnostic.target, remedy))?;
        match self.testing_since() {
            Some(since) => self.fetch_result(&diagnostic, object, since).await,
            None => self.request_test(&diagnostic, object).await,
        }
    }

    /// `None` unless the device is known to have taken the request. Asking again only starts the test afresh, whereas
    /// reading too early would yield the result of the test before.
    fn testing_since(&self) -> Option<Time> {
        let claim = self.earlier.as_ref()?;
        match claim.memo {
            Some(Memo::Testing(since)) => Some(since),
            _ => (claim.accepted || self.key_confirms_lost_change()).then_some(claim.at),
        }
    }

    async fn request_test(&mut self, diagnostic: &Diagnostic, object: &str) -> Result<Done, Halt> {
        let input = |(name, text)| Assignment { path: [object, name].concat(), value: Value::Text(text), kind: None };
        match self.write(diagnostic.inputs().into_iter().map(input).collect(), None).await {
            Err(Halt::Failed(failure)) if lacks_test(&failure) => {
                let text = format!("the device does not offer a {}", diagnostic.name());
                Err(Halt::Failed(Failure { text, ..failure }))
            }
            other => other.and(Ok(Done::Later)),
        }
    }

    async fn fetch_result(&mut self, diagnostic: &Diagnostic, object: &str, since: Time) -> Result<Done, Halt> {
        self.may_have_changed = false;
        self.claim(Some(self.key.clone()), Some(Memo::Testing(since))).await?;
        let faults = self.read(&[object.into()]).await?;
        let values = self.values_under(&[object.into()]);
        let text = |name: &str| values.text(&[object, name].concat()).map(str::trim);
        let Some(state) = text("DiagnosticsState") else {
            fail_on(faults)?;
            return Err(failure_at(object, "the device gave no DiagnosticsState"));
        };
        let is_error = state.starts_with("Error");
        let has_ended = is_error || state.starts_with("Complete");
        if self.has_restarted && !has_ended && state != "Requested" {
            return Err(failure_at(object, "the device restarted during the test, and has no result"));
        }
        let is_other = |target: &&str| !target.is_empty() && !target.eq_ignore_ascii_case(&diagnostic.target);
        if let Some(other) = text(diagnostic.target_name()).filter(is_other) {
            return Err(failure_at(object, format!("someone else's test of {:?} has replaced this one", clip(other))));
        }
        if !has_ended && self.now().since(since) < diagnostic.patience() {
            return Ok(Done::Later);
        }
        // After an error the results are the previous test's, but for a route that is merely too long.
        let is_partial_route = matches!(diagnostic.test, Test::Traceroute(_)) && state == "Error_MaxHopCountExceeded";
        if is_partial_route || (has_ended && !is_error) {
            self.output_values(&values);
        }
        let problem = match diagnostic.diagnosis(&values) {
            _ if !has_ended => format!("after {} s the test's state is still {state}", diagnostic.patience().as_secs()),
            _ if is_error => format!("the device reports {state}"),
            None => "the test is complete, but its results make no sense".into(),
            Some(_) => return Ok(Done::Now),
        };
        Err(failure_at(object, problem))
    }
}

fn lacks_test(failure: &Failure) -> bool {
    let mut faults = failure.paths.iter();
    faults.any(|one| one.code == Some(fault_code::INVALID_PARAMETER_NAME) && one.path.ends_with("DiagnosticsState"))
}
