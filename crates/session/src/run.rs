//! One attempt at one step: claimed before anything is sent, and reported with what it showed of the device.

use crate::Ending;
use crate::conversation::{Answer, Conversation};
use crate::inform::Informed;
use crate::learning::{MAX_TREE_BYTES, MAX_TRIES, Stored, model_after};
use crate::steps::Names;
use acsd_cwmp::{AcsRequest, CpeResponse, Status};
use acsd_filter::Filter;
use acsd_machine::{StorageError, Time};
use acsd_model::tree::{Findings, MAX_NODES};
use acsd_model::{Claim, Failure, Habits, Job, Memo, StepOutput, TaskId, WakeLogin};
use acsd_state::{ClaimStep, Command, Learnt, Outcome, Progress, Reader, Refusal, ReportStep};

/// Walking the largest real trees takes about 1,500.
const MAX_RPCS: u32 = 3000;

/// What the session should make of an attempt.
pub(crate) enum Verdict {
    /// The step has ended.
    Advanced,
    /// The task had moved on since it was read.
    Changed,
    /// The task has finished, expired or is held.
    NotRunnable,
    /// The device is about to restart, or has begun another session.
    EndSession,
}

/// Why a step stops short.
pub(crate) enum Halt {
    /// It has failed.
    Failed(Failure),
    /// Its claim was refused.
    Refused(Refusal),
    /// The session is over.
    Ended(Ending),
}

impl<E: Into<Ending>> From<E> for Halt {
    fn from(ending: E) -> Self {
        Self::Ended(ending.into())
    }
}

/// How a step goes when nothing is wrong.
pub(crate) enum Done {
    /// The device has done it.
    Now,
    /// The device will, once the session has ended: by restarting, or by running a test.
    Later,
}

/// One session's attempt at one step.
pub(crate) struct Attempt<'a, R> {
    pub(crate) session: &'a mut Conversation<R>,
    pub(crate) stored: Stored,
    /// The claim of an earlier session that never learnt the outcome.
    pub(crate) earlier: Option<Claim>,
    /// Whether the device has restarted since then.
    pub(crate) has_restarted: bool,
    /// This step's CommandKey or ParameterKey.
    pub(crate) key: String,
    pub(crate) names: Names,
    pub(crate) findings: Findings,
    pub(crate) lessons: Habits,
    /// What the step has written of the connection request login.
    pub(crate) written_login: Option<WakeLogin>,
    /// The texts of the step's sealed values, which stay secret whatever their parameters are called.
    pub(crate) secrets: Vec<String>,
    pub(crate) output: StepOutput,
    task: TaskId,
    revision: u32,
    /// A step that this many sessions have broken off is set aside: it may be what crashes the device.
    max_attempts: u8,
    is_claimed: bool,
    /// Whether a change has been sent, in this attempt or an earlier one, and not answered.
    pub(crate) may_have_changed: bool,
    /// Whether the key has been committed.
    has_key: bool,
}

impl<R: Reader> Conversation<R> {
    pub(crate) async fn run_step(&mut self, task: TaskId) -> Result<Verdict, Ending> {
        let device = self.informed.device;
        let (Some(job), Some((stored, last_boot))) =
            (self.host.state.view(|view| view.job(task, device))?, self.stored()?)
        else {
            return Ok(Verdict::NotRunnable);
        };
        let Some(step) = job.current_step().filter(|_| !job.run.state.is_finished()) else {
            return Ok(Verdict::NotRunnable);
        };
        if self.has_left_target(task)? {
            self.link.commit(Command::SkipRun(task, device)).await?;
            return Ok(Verdict::NotRunnable);
        }
        let mut attempt = Attempt::new(self, &job, stored, last_boot);
        let failure = match attempt.perform(step).await {
            Ok(Done::Now) => None,
            Err(Halt::Failed(failure)) => Some(failure),
            Ok(Done::Later) => return attempt.report(Progress::Accepted).await.and(Ok(Verdict::EndSession)),
            Err(Halt::Refused(Refusal::Stale)) => return Ok(Verdict::Changed),
            Err(Halt::Refused(Refusal::Fenced)) => return Ok(Verdict::EndSession),
            Err(Halt::Refused(_)) => return Ok(Verdict::NotRunnable),
            Err(Halt::Ended(ending)) => {
                if !attempt.findings.tree.is_empty() {
                    attempt.report(Progress::Interrupted).await?;
                }
                return Err(ending);
            }
        };
        let output = std::mem::take(&mut attempt.output);
        // Until the session ends the device may not show a new row's key, and the next step could add another.
        let must_end = output.is_new && output.deferred;
        // If the run goes on, it is to read its deferred writes back, which takes a later session.
        let must_wait = job.run.results.len() + 1 == job.order.steps.len() && (output.deferred || job.has_deferred());
        Ok(match attempt.report(Progress::Ended { output, failure }).await? {
            _ if must_end => Verdict::EndSession,
            _ if must_wait => Verdict::NotRunnable,
            verdict => verdict,
        })
    }

    /// Whether the device has yet to begin a task, and no longer matches the filter that chose it.
    fn has_left_target(&self, task: TaskId) -> Result<bool, StorageError> {
        let (device, now) = (self.informed.device, self.link.now());
        self.host.state.view(|view| {
            let (Some(filter), Some(row)) = (view.entry_filter(task, device), view.row(device)) else {
                return Ok(false);
            };
            Filter::parse(filter).map_or(Ok(true), |filter| Ok(!acsd_search::still_matches(view, row, &filter, now)?))
        })
    }

    /// `None` if the device has been deleted.
    fn stored(&self) -> Result<Option<(Stored, Option<Time>)>, StorageError> {
        self.host.state.view(|view| {
            let Some(row) = view.row(self.informed.device) else { return Ok(None) };
            Ok(Some((Stored::read(view, Some(row), &row.device.model)?, row.activity.last_boot)))
        })
    }
}

impl<'a, R: Reader> Attempt<'a, R> {
    fn new(session: &'a mut Conversation<R>, job: &Job, stored: Stored, last_boot: Option<Time>) -> Self {
        let earlier = job.run.claim.clone();
        let earlier_key = earlier.as_ref().and_then(|claim| claim.key.clone());
        Self {
            key: earlier_key.unwrap_or_else(|| job.step_key(session.host.cluster_id)),
            session,
            stored,
            has_restarted: earlier.as_ref().is_some_and(|claim| last_boot > Some(claim.first_at)),
            earlier,
            names: Names::new(&job.order.steps, &job.run.results, last_boot),
            findings: Findings::default(),
            lessons: Habits::default(),
            written_login: None,
            secrets: Vec::new(),
            output: StepOutput::default(),
            task: job.task,
            revision: job.run.revision,
            max_attempts: job.order.retry.attempts,
            is_claimed: false,
            may_have_changed: job.awaits_outcome(),
            has_key: job.awaits_outcome(),
        }
    }

    pub(crate) fn now(&self) -> Time {
        self.session.link.now()
    }

    /// How many sessions have broken off during this step.
    pub(crate) fn lost_attempts(&self) -> u8 {
        self.earlier.as_ref().filter(|claim| !claim.accepted).map_or(0, |claim| claim.attempts)
    }

    /// Whether an earlier session sent this step's change and got no answer.
    pub(crate) fn change_was_lost(&self) -> bool {
        self.earlier.as_ref().is_some_and(|claim| claim.key.is_some())
    }

    /// Whether the device's ParameterKey says that the lost change went through.
    pub(crate) fn key_confirms_lost_change(&self) -> bool {
        self.change_was_lost() && self.session.informed.parameter_key.as_ref() == Some(&self.key)
    }

    /// Sends a request that changes nothing. The attempt is recorded first, since even a read can crash a device.
    pub(crate) async fn ask(&mut self, request: AcsRequest) -> Result<Answer, Halt> {
        if self.output.rpc_count >= MAX_RPCS || self.findings.tree.len() > MAX_NODES {
            // A tree without end is not worth keeping.
            self.findings = Findings::default();
            let limits = format!("{MAX_RPCS} requests or {MAX_NODES} names");
            return Err(self.give_up(format!("the device's tree has no end within {limits}; read a narrower path")));
        }
        if !self.is_claimed {
            self.claim(None, None).await?;
        }
        self.output.rpc_count += 1;
        Ok(self.session.call(request).await?)
    }

    /// Sends a request that changes the device, once its key is committed.
    pub(crate) async fn change(&mut self, request: AcsRequest, memo: Option<Memo>) -> Result<Answer, Halt> {
        self.claim(Some(self.key.clone()), memo).await?;
        self.has_key = true;
        self.output.rpc_count += 1;
        let answer = self.session.call(request).await?;
        if let Ok(
            CpeResponse::SetParameterValues(Status::Other(status))
            | CpeResponse::AddObject { status: Status::Other(status), .. }
            | CpeResponse::DeleteObject(Status::Other(status)),
        ) = answer
        {
            let text = format!("the device answered with Status {status}, where CWMP has only 0 and 1");
            return Err(Halt::Failed(Failure::uncertain(text)));
        }
        self.may_have_changed = false;
        Ok(answer)
    }

    fn give_up(&self, text: String) -> Halt {
        Halt::Failed(Failure { uncertain: self.may_have_changed, ..Failure::finding(text) })
    }

    pub(crate) async fn claim(&mut self, key: Option<String>, memo: Option<Memo>) -> Result<(), Halt> {
        if self.lost_attempts() >= self.max_attempts {
            let lost = self.lost_attempts();
            return Err(self.give_up(format!("set aside, as the device broke off {lost} sessions during it")));
        }
        let (Informed { device, epoch, .. }, attempts) = (&self.session.informed, self.lost_attempts() + 1);
        let claim =
            ClaimStep { task: self.task, device: *device, revision: self.revision, epoch: *epoch, attempts, key, memo };
        if let Outcome::Refused(refusal) = self.session.link.commit(Command::ClaimStep(claim)).await? {
            return Err(Halt::Refused(refusal));
        }
        self.revision += 1;
        self.is_claimed = true;
        Ok(())
    }

    async fn report(&mut self, mut progress: Progress) -> Result<Verdict, Ending> {
        for tries in 0..MAX_TRIES {
            let learnt = match self.learnt(tries) {
                Ok(learnt) if progress_size(&progress) <= MAX_TREE_BYTES => learnt,
                Ok(_) | Err(Ending::TooLarge) => {
                    let failure = Some(Failure::finding(format!("{}; read a narrower path", Ending::TooLarge)));
                    progress = Progress::Ended { output: StepOutput::default(), failure };
                    self.findings = Findings::default();
                    self.learnt(tries)?
                }
                Err(ending) => return Err(ending),
            };
            let (task, revision, key) = (self.task, self.revision, self.has_key.then(|| self.key.clone()));
            let device = self.session.informed.device;
            let report = ReportStep { task, device, revision, key, progress: progress.clone(), learnt };
            match self.session.link.commit(Command::ReportStep(Box::new(report))).await? {
                Outcome::Refused(Refusal::Stale) => {}
                Outcome::Refused(_) => return Ok(Verdict::NotRunnable),
                _ => return Ok(Verdict::Advanced),
            }
            let Some((stored, _)) = self.session.stored()? else { return Ok(Verdict::NotRunnable) };
            self.stored = stored;
        }
        Err(Ending::Contended)
    }

    fn learnt(&self, tries: usize) -> Result<Learnt, Ending> {
        let lessons = Some(self.lessons.clone()).filter(|lessons| *lessons != Habits::default());
        if self.findings == Findings::default() {
            return Ok(Learnt { tree_revision: self.stored.tree_revision, lessons, ..Learnt::default() });
        }
        let recent = self.stored.layers.recent.unpack().map_err(StorageError::from)?;
        let (vault, device) = (&self.session.host.vault, &self.session.id);
        let known =
            self.session.host.state.view(|view| Some(view.row(self.session.informed.device)?.device.model.clone()));
        let model = known.and_then(|known| model_after(&known, &self.findings.tree, &recent)).map(Box::new);
        let learnt = self.stored.learn(vault, device, recent, self.findings.clone(), tries)?;
        let wake_login = self.written_login.clone().into_iter().chain(learnt.wake_login).reduce(WakeLogin::over);
        Ok(Learnt { lessons, model, wake_login, ..learnt })
    }
}

fn progress_size(progress: &Progress) -> usize {
    let Progress::Ended { output, .. } = progress else { return 0 };
    let attributes = output.attributes.iter().flat_map(|one| one.access_list.iter().chain([&one.path]));
    output.values.len() + attributes.map(String::len).sum::<usize>()
}
