//! Diagnostics. One session asks for the test and ends, as only then does the device start it. Each later session looks
//! at the test's state: the event that the device sends does not say which test has ended, and some never send it.

use super::{fail_on, failure_at};
use crate::learning::clip;
use crate::run::{Attempt, Done, Halt};
use acsd_cwmp::fault_code;
use acsd_machine::Time;
use acsd_model::{Assignment, Diagnostic, Failure, Memo, Value};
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
        // The state is read first, as results that were read before it could be those of half a test.
        let [state, target] = ["DiagnosticsState", diagnostic.target_name()].map(|name| [object, name].concat());
        let faults = self.read(&[state.clone(), target.clone()]).await?;
        fail_on(faults.into_iter().filter(|fault| fault.path == state).collect())?;
        let [state, target] =
            [state, target].map(|path| clip(self.findings.tree.text(&path).unwrap_or_default().trim()));

        let has_ended = state.starts_with("Error") || state.starts_with("Complete");
        // After an error the results are the previous test's, but for a route that is merely too long.
        let has_results = state.starts_with("Complete") || state == "Error_MaxHopCountExceeded";
        let problem = if self.has_restarted && !has_ended && state != "Requested" {
            "the device restarted during the test, and has no result".into()
        } else if !target.is_empty() && !target.eq_ignore_ascii_case(&diagnostic.target) {
            format!("someone else's test of {target:?} has replaced this one")
        } else if !has_ended && self.now().since(since) < diagnostic.patience() {
            return Ok(Done::Later);
        } else if !has_ended {
            format!("after {} s the test's state is still {state}", diagnostic.patience().as_secs())
        } else {
            let makes_sense = has_results && self.read_results(diagnostic, object).await?;
            match (state.starts_with("Error"), makes_sense) {
                (true, _) => format!("the device reports {state}"),
                (false, false) => "the test is complete, but its results make no sense".into(),
                (false, true) => return Ok(Done::Now),
            }
        };
        Err(failure_at(object, problem))
    }

    /// A vendor's parameter that cannot be read does not spoil the result.
    async fn read_results(&mut self, diagnostic: &Diagnostic, object: &str) -> Result<bool, Halt> {
        let faults = self.read(&[object.into()]).await?;
        let values = self.values_under(&[object.into()]);
        self.output_values(&values);
        fail_on(faults.into_iter().filter(|fault| !fault.path.contains(".X_")).collect())?;
        Ok(diagnostic.diagnosis(&values).is_some())
    }
}

fn lacks_test(failure: &Failure) -> bool {
    let mut faults = failure.paths.iter();
    faults.any(|one| one.code == Some(fault_code::INVALID_PARAMETER_NAME) && one.path.ends_with("DiagnosticsState"))
}
