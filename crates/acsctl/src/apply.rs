//! `acsctl apply`: makes the cluster agree with a YAML file. All of the file is checked before any of it is applied.

use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::input::{Change, text_of};
use crate::output::Output;
use crate::{group, terminal};
use acsd_proto::v1::{Group, PutGroupRequest};
use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Command {
    /// The file, or - for standard input; `---` separates its documents
    #[arg(long, short)]
    file: PathBuf,
    #[command(flatten)]
    change: Change,
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    kind: Kind,
    name: String,
    description: Option<String>,
    #[serde(rename = "match")]
    filter: Option<String>,
    devices: Option<Vec<String>>,
}

#[derive(serde::Deserialize)]
enum Kind {
    #[serde(alias = "group", alias = "GROUP")]
    Group,
}

impl Command {
    pub(crate) async fn run(self, client: &mut Client, output: &mut Output) -> Result {
        let requests = self.read().map_err(|problem| Failure::Usage(format!("{}: {problem}", self.file.display())))?;
        let mut groups = Vec::new();
        for request in &requests {
            let name = request.group.as_ref().map_or("", |group| &group.name);
            let group = group::put(client, request).await.map_err(|failure| match failure {
                Failure::Usage(why) => Failure::Usage(format!("group {name}: {why}; nothing was applied")),
                Failure::Failed(why) => Failure::Failed(format!("group {name}: {why}; nothing was applied")),
                other => other,
            })?;
            terminal::warn(&group.warnings);
            groups.push(group);
        }
        for (index, request) in requests.into_iter().enumerate().filter(|_| !self.change.dry_run) {
            let request_id = format!("{}/{index}", self.change.request_id);
            groups[index] =
                group::put(client, &PutGroupRequest { request_id, validate_only: false, ..request }).await?;
        }
        self.change.report(&format!("applied {}", self.file.display()));
        output.list(None, async |_, _| Ok((std::mem::take(&mut groups), String::new()))).await
    }

    fn read(&self) -> std::result::Result<Vec<PutGroupRequest>, Box<dyn std::error::Error>> {
        let is_piped = self.file.as_os_str() == "-";
        let text = if is_piped { text_of(std::io::stdin()) } else { File::open(&self.file).and_then(text_of) }?;
        let documents: Vec<Document> = serde_saphyr::from_multiple(&text).map_err(|error| {
            let hint = if text.contains('\u{a0}') {
                "it has no-break spaces, which YAML does not take for spaces; "
            } else {
                ""
            };
            format!("{hint}{}", error.to_string().trim_start_matches("error: "))
        })?;
        let mut names = BTreeSet::new();
        if let Some(twice) = documents.iter().find(|document| !names.insert(document.name.trim())) {
            return Err(format!("the group {} is there twice; keep one", twice.name).into());
        }
        if documents.is_empty() {
            return Err("it has no document; begin one with `kind: Group`".into());
        }
        Ok(documents.into_iter().map(Document::request).collect::<std::result::Result<_, _>>()?)
    }
}

impl Document {
    fn request(self) -> std::result::Result<PutGroupRequest, String> {
        let Self { kind: Kind::Group, name, description, filter, devices } = self;
        if filter.is_some() == devices.is_some() {
            return Err(format!(
                "the group {name} needs either `match`, with a filter, or `devices`, with a list of ids"
            ));
        }
        let group = Some(Group { name, description: description.unwrap_or_default(), filter, ..Group::default() });
        Ok(PutGroupRequest {
            group,
            devices: devices.unwrap_or_default(),
            replace: true,
            validate_only: true,
            ..Default::default()
        })
    }
}
