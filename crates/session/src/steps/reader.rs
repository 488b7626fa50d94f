//! Reads names and values in as few requests as the device can bear, and goes round what it cannot.

use super::{MAX_PATH_FAULTS, fault_at, finding_at};
use crate::learning::node_of;
use crate::run::{Attempt, Halt};
use acsd_cwmp::{AcsRequest, CpeResponse, Fault, fault_code};
use acsd_machine::StorageError;
use acsd_model::tree::{Listing, Node};
use acsd_model::{BadPath, PathFault, Trouble, path};
use acsd_state::Reader;
use std::collections::{BTreeSet, VecDeque};

/// So many names of the longest kind still fit the 32 KiB that every device accepts.
const BATCH_SIZE: u16 = 64;
/// A device that is silent on fewer names than this has another problem.
const LEAST_BATCH_FROM_SILENCE: u16 = 8;
/// The deepest standard paths have twelve segments.
const MAX_DEPTH: usize = 20;

/// How an object's children were found.
pub(super) enum Listed {
    /// By name alone.
    Names,
    /// By reading every value under it.
    Values,
}

pub(super) struct TreeReader<'a, 'b, R> {
    pub(super) attempt: &'a mut Attempt<'b, R>,
    pub(super) faults: Vec<PathFault>,
    /// Go level by level, and never ask for a subtree.
    pub(super) walks: bool,
    /// Whether a read has broken off a session, in this step or lately. Any subtree may do so again.
    is_fragile: bool,
    /// Whether the earlier attempt that broke off was the device's doing, as far as we can tell.
    pub(super) blames_device: bool,
    batch_size: u16,
    /// The objects whose children the device has listed.
    listed: BTreeSet<String>,
    /// The object whose every name it has listed.
    listed_in_full: Option<String>,
    /// The objects whose children have been queued.
    descended: BTreeSet<String>,
    objects: VecDeque<String>,
    parameters: VecDeque<String>,
}

impl<'a, 'b, R: Reader> TreeReader<'a, 'b, R> {
    pub(super) fn new(attempt: &'a mut Attempt<'b, R>) -> Self {
        let habits = &attempt.stored.knowledge.habits;
        let (device, now) = (attempt.session.informed.device, attempt.now());
        let usual = habits.batch_size(device, now).unwrap_or(BATCH_SIZE).max(1);
        let started_at = attempt.session.host.started_at;
        let lost_to_us = attempt.earlier.as_ref().is_none_or(|claim| claim.at < started_at);
        // A session that broke off at a change says nothing of what the device can bear to read.
        let lost_reads = attempt.lost_attempts().saturating_sub(attempt.change_was_lost().into());
        let is_fragile = lost_reads > 0 || habits.needs_walk(device, now);
        Self {
            walks: is_fragile,
            is_fragile,
            blames_device: lost_reads > 0 && (attempt.has_restarted || !lost_to_us),
            batch_size: (usual >> lost_reads).max(LEAST_BATCH_FROM_SILENCE.min(usual)),
            attempt,
            faults: Vec::new(),
            listed: BTreeSet::new(),
            listed_in_full: None,
            descended: BTreeSet::new(),
            objects: VecDeque::new(),
            parameters: VecDeque::new(),
        }
    }

    pub(super) fn is_tainted(&self, path: &str) -> bool {
        self.attempt.stored.knowledge.habits.is_tainted(path, self.attempt.now())
    }

    /// Reads every value at and under `paths`. What cannot be read ends up in `faults`.
    pub(super) async fn read_values(&mut self, paths: impl IntoIterator<Item = String>) -> Result<(), Halt> {
        self.enqueue(paths);
        while self.faults.len() < MAX_PATH_FAULTS {
            if let Some(object) = self.objects.pop_front() {
                if self.walks || self.is_tainted(&object) || !self.read_subtree(&object).await? {
                    self.descend(&object).await?;
                }
            } else if self.parameters.is_empty() {
                break;
            } else {
                let batch = self.next_batch();
                self.read_batch(batch).await?;
            }
        }
        Ok(())
    }

    /// Whether one request did it. Some devices answer for any object as for an empty one, which its names disprove.
    async fn read_subtree(&mut self, object: &str) -> Result<bool, Halt> {
        let Ok(count) = self.values(vec![object.into()]).await? else { return Ok(false) };
        if count > 0 {
            return Ok(true);
        }
        if !self.knows_children(object) {
            self.names(object, true).await.map(drop)?;
        }
        Ok(self.attempt.findings.tree.children(object).is_empty())
    }

    fn knows_children(&self, object: &str) -> bool {
        self.listed.contains(object) || self.listed_in_full.as_ref().is_some_and(|above| object.starts_with(above))
    }

    fn enqueue(&mut self, paths: impl IntoIterator<Item = String>) {
        for path in paths {
            if path::is_object(&path) { &mut self.objects } else { &mut self.parameters }.push_back(path);
        }
    }

    /// A parameter that has lately failed a read goes alone.
    fn next_batch(&mut self) -> Vec<String> {
        let sound = self.parameters.iter().take(self.batch_size.into()).take_while(|path| !self.is_tainted(path));
        let count = sound.count().max(1);
        self.parameters.drain(..count).collect()
    }

    /// One bad name fails a whole request without saying which, so a request that fails is halved.
    async fn read_batch(&mut self, batch: Vec<String>) -> Result<(), Halt> {
        let mut parts = vec![batch];
        while let Some(mut part) = parts.pop().filter(|_| self.faults.len() < MAX_PATH_FAULTS) {
            match self.values(part.clone()).await? {
                Ok(_) => self.note_answered(part.len()),
                Err(fault) if part.len() == 1 => self.note_bad_parameter(&part[0], &fault).await?,
                Err(fault) => {
                    let second_half = part.split_off(part.len().div_ceil(2));
                    if fault.code == fault_code::RESOURCES_EXCEEDED {
                        self.batch_size = self.batch_size.min(part.len() as u16);
                        let batch_size = Some(self.batch_size);
                        self.attempt.note_trouble(Trouble { batch_size, is_serious: true, ..Trouble::default() });
                    }
                    parts.extend([second_half, part]);
                }
            }
        }
        Ok(())
    }

    fn note_answered(&mut self, count: usize) {
        let attempt = &mut *self.attempt;
        let habits = &attempt.stored.knowledge.habits;
        // In a model that gives its whole tree, one lost line says nothing of sizes.
        let larger_met_silence = self.blames_device && (attempt.lost_attempts() > 1 || !habits.has_given_whole_tree);
        if count == usize::from(BATCH_SIZE) {
            attempt.lessons.has_given_full_batch = !habits.has_given_full_batch;
        } else if count == usize::from(self.batch_size) && larger_met_silence {
            attempt.note_trouble(Trouble { batch_size: Some(self.batch_size), ..Trouble::default() });
        }
    }

    async fn note_bad_parameter(&mut self, path: &str, fault: &Fault) -> Result<(), Halt> {
        let is_unknown = fault.code == fault_code::INVALID_PARAMETER_NAME;
        let was_listed = self.attempt.findings.tree.get(path).is_some();
        let object = format!("{path}.");
        // Operators, and some devices, leave out an object's dot.
        if is_unknown && self.names(&object, true).await?.is_ok_and(|count| count > 0) {
            self.objects.push_back(object);
            return Ok(());
        }
        self.faults.push(fault_at(path, fault));
        let bad = BadPath { at: self.attempt.now(), spoils_subtree: was_listed || !is_unknown };
        self.attempt.lessons.bad_paths.insert(path.to_owned(), bad);
        let was_stored = self.attempt.stored.layers.parameter(path).map_err(StorageError::from)?.is_some();
        if is_unknown && was_stored && !was_listed {
            self.attempt.findings.gone(path.to_owned());
            self.children(path::parent(path)).await.map(drop)?;
        }
        Ok(())
    }

    async fn descend(&mut self, object: &str) -> Result<(), Halt> {
        if object.matches('.').count() > MAX_DEPTH {
            self.faults.push(finding_at(object, format!("the tree goes deeper than {MAX_DEPTH} levels")));
        } else if self.descended.insert(object.to_owned()) {
            match self.children(object).await? {
                Ok(children) => self.enqueue(children),
                Err(fault) => self.faults.push(fault_at(object, &fault)),
            }
        }
        Ok(())
    }

    /// The device is asked for each object's children once at most.
    async fn children(&mut self, object: &str) -> Result<Result<Vec<String>, Fault>, Halt> {
        if !self.knows_children(object) {
            match self.list(object).await? {
                Ok(Listed::Names) => {}
                Ok(Listed::Values) => return Ok(Ok(Vec::new())),
                Err(fault) => return Ok(Err(fault)),
            }
        }
        Ok(Ok(self.attempt.findings.tree.children(object).into_iter().map(String::from).collect()))
    }

    /// Finds an object's children. Some devices list nothing anywhere, so an empty answer is checked by reading.
    pub(super) async fn list(&mut self, object: &str) -> Result<Result<Listed, Fault>, Halt> {
        let is_unknown = |fault: &Fault| fault.code == fault_code::INVALID_PARAMETER_NAME && may_be_empty(object);
        match self.names(object, true).await? {
            Ok(0) if self.is_fragile && self.lists_elsewhere(object).await? => {
                self.attempt.findings.listings.push((object.into(), Listing::Children));
                return Ok(Ok(Listed::Names));
            }
            Ok(0) => {}
            Ok(_) => return Ok(Ok(Listed::Names)),
            Err(fault) => {
                if is_unknown(&fault) {
                    self.attempt.findings.gone(object.to_owned());
                }
                return Ok(Err(fault));
            }
        }
        match self.values(vec![object.into()]).await? {
            // Others refuse to read an empty table.
            Err(fault) if is_unknown(&fault) => self.attempt.findings.listings.push((object.into(), Listing::Children)),
            Err(fault) => return Ok(Err(fault)),
            Ok(_) => {}
        }
        Ok(Ok(Listed::Values))
    }

    /// Whether the device names `object` among its parent's children, which shows that it does list what it has.
    async fn lists_elsewhere(&mut self, object: &str) -> Result<bool, Halt> {
        let parent = (path::parent(object).to_owned(), Listing::Children);
        let was_asked = self.knows_children(&parent.0) || self.attempt.findings.listings.contains(&parent);
        if may_be_empty(object) && !was_asked {
            self.names(&parent.0, true).await.map(drop)?;
        }
        let findings = &self.attempt.findings;
        Ok(findings.listings.contains(&parent) && findings.tree.get(object).is_some())
    }

    /// Sends one GetParameterNames, and yields how many names it found below `object`.
    pub(super) async fn names(&mut self, object: &str, next_level: bool) -> Result<Result<usize, Fault>, Halt> {
        let names = match self.attempt.ask(AcsRequest::GetParameterNames { path: object.into(), next_level }).await? {
            Ok(CpeResponse::GetParameterNames(names)) => names,
            other => return Ok(other.and(Ok(0))),
        };
        let findings = &mut self.attempt.findings;
        let count = names.iter().filter(|info| info.name.len() > object.len() && info.name.starts_with(object)).count();
        let nodes = names.into_iter().map(|info| (info.name, Node { writable: info.writable, ..Node::default() }));
        findings.tree.merge(nodes.collect());
        if count > 0 {
            findings.tree.update(object.into(), Node::default());
            findings.listings.push((object.into(), if next_level { Listing::Children } else { Listing::Names }));
        }
        if next_level {
            self.listed.insert(object.into());
        } else if count > 0 {
            findings.tree.complete();
            self.listed_in_full = Some(object.into());
        }
        Ok(Ok(count))
    }

    /// Sends one GetParameterValues, and yields how many values it found.
    pub(super) async fn values(&mut self, paths: Vec<String>) -> Result<Result<usize, Fault>, Halt> {
        let subtree = paths.first().filter(|path| path::is_object(path)).cloned();
        let values = match self.attempt.ask(AcsRequest::GetParameterValues { paths }).await? {
            Ok(CpeResponse::GetParameterValues(values)) => values,
            other => return Ok(other.and(Ok(0))),
        };
        let (count, now, session) = (values.len(), self.attempt.now(), &self.attempt.session);
        let findings = &mut self.attempt.findings;
        let nodes = values.into_iter().map(|value| node_of(&session.host.vault, &session.id, value, now));
        findings.tree.merge(nodes.collect());
        if let Some(subtree) = subtree.filter(|subtree| count > 0 || may_be_empty(subtree)) {
            findings.listings.push((subtree, Listing::Values));
        }
        Ok(Ok(count))
    }
}

impl<R: Reader> Attempt<'_, R> {
    /// Notes what the device could not bear just now. That is serious if it restarted, or broke off several sessions.
    pub(super) fn note_trouble(&mut self, trouble: Trouble) {
        let is_serious = trouble.is_serious || self.has_restarted || self.lost_attempts() > 1;
        self.lessons.note(self.session.informed.device, Trouble { at: self.now(), is_serious, ..trouble });
    }
}

/// A table can be empty, but a device that shows nothing at its root is not to be believed.
pub(super) fn may_be_empty(object: &str) -> bool {
    !path::parent(object).is_empty()
}
