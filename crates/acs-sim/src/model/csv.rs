//! Reads a model from CSV, as an editor or a spreadsheet saves it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use ::csv::{ReaderBuilder, StringRecord};

use super::{Entry, ModelError};

const COLUMNS: [&str; 5] = ["path", "kind", "writable", "type", "value"];
/// A large real tree takes a few megabytes.
const MAX_FILE_BYTES: u64 = 64 * 1024 * 1024;
/// TR-069's own limit.
const MAX_PATH_BYTES: usize = 256;
/// How many rows of titles and notes may come before the header.
const MAX_TITLE_ROWS: usize = 20;

pub(super) fn read_file(file: &Path) -> Result<String, ModelError> {
    let mut bytes = Vec::new();
    if File::open(file)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(ModelError::File("the file is larger than 64 MiB"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(ModelError::File("the file is not UTF-8 text; save it as \"CSV UTF-8\"")),
    }
}

pub(super) fn parse(text: &str) -> Result<BTreeMap<String, Entry>, ModelError> {
    let text = text.trim_start_matches('\u{feff}');
    let (records, columns, width) = (*b",;\t")
        .into_iter()
        .find_map(|delimiter| {
            let reader = ReaderBuilder::new()
                .delimiter(delimiter)
                .has_headers(false)
                .flexible(true)
                .from_reader(text.as_bytes());
            // Neither reading from memory nor decoding what is already text can fail.
            let mut records = reader.into_records().flatten();
            let (columns, width) = records.by_ref().take(MAX_TITLE_ROWS + 1).find_map(|record| header(&record))?;
            Some((records, columns, width))
        })
        .ok_or(ModelError::File("there is no header row with the columns path,kind,writable,type,value"))?;

    let mut rows = BTreeMap::new();
    for record in records.filter(|record| !is_blank(record.iter())) {
        let added = match is_blank(record.iter().skip(width)) {
            true => add_row(&mut rows, columns.map(|column| record.get(column).unwrap_or_default())),
            false => {
                Err("there are more fields than the header has; put quotes around a value that holds the separator"
                    .into())
            }
        };
        added.map_err(|problem| ModelError::Row(line_of(&record, text), problem))?;
    }
    Ok(rows)
}

/// Where each of [`COLUMNS`] is, and how many columns there are, if this is the header.
fn header(record: &StringRecord) -> Option<([usize; 5], usize)> {
    let positions = COLUMNS.iter().map(|name| record.iter().position(|field| field.trim().eq_ignore_ascii_case(name)));
    Some((positions.collect::<Option<Vec<_>>>()?.try_into().ok()?, record.len()))
}

fn is_blank<'a>(mut fields: impl Iterator<Item = &'a str>) -> bool {
    fields.all(|field| field.trim().is_empty())
}

/// The reader's own line count stops before any blank lines and the second half of a CRLF.
fn line_of(record: &StringRecord, text: &str) -> usize {
    let (before, rest) = text.as_bytes().split_at(record.position().map_or(0, |position| position.byte() as usize));
    let skipped = rest.iter().take_while(|byte| matches!(byte, b'\r' | b'\n'));
    1 + before.iter().chain(skipped).filter(|&&byte| byte == b'\n').count()
}

fn add_row(
    rows: &mut BTreeMap<String, Entry>,
    [path, kind, writable, value_type, value]: [&str; 5],
) -> Result<(), String> {
    let (path, value_type) = (path.trim(), value_type.trim().rsplit(':').next().unwrap_or_default());
    if path.len() > MAX_PATH_BYTES {
        return Err(format!("the path is longer than {MAX_PATH_BYTES} characters"));
    }
    let is_name = |name: &str| !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || c.is_control());
    let root = path.find('.').filter(|_| path.split_terminator('.').all(is_name)).map(|dot| &path[..=dot]);
    let root = root
        .ok_or_else(|| format!("{path:?} is no path; write names with dots between them, as in Device.Time.Enable"))?;
    if rows.keys().next().is_some_and(|other| !other.starts_with(root)) {
        return Err(format!("{path:?} has another root than the rows before it; a device has only one"));
    }
    match (kind.trim().to_ascii_lowercase().as_str(), path.ends_with('.')) {
        ("object", true) => {}
        ("param", false) if value_type.is_empty() => return Err(format!("{path:?} needs a type, such as xsd:string")),
        ("param", false) => {}
        ("object", false) => return Err(format!("{path:?} is an object, so it must end in a dot")),
        ("param", true) => return Err(format!("{path:?} is a parameter, so it must not end in a dot")),
        _ => return Err(format!("the kind is {kind:?}; write object or param")),
    }
    let writable = match writable.trim().to_ascii_lowercase().as_str() {
        "true" | "1" => true,
        "false" | "0" => false,
        _ => return Err(format!("writable is {writable:?}; write true or false")),
    };
    // A spreadsheet turns true into TRUE. Space matters in a string alone.
    let value = match value_type {
        "string" => value.to_owned(),
        "boolean" => value.trim().to_ascii_lowercase(),
        _ => value.trim().to_owned(),
    };
    match rows.insert(path.to_owned(), Entry { writable, value_type: value_type.to_owned(), value, ..Entry::default() })
    {
        Some(_) => Err(format!("{path:?} is listed twice")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str = "path,kind,writable,type,value";

    #[test]
    fn a_spreadsheet_export_reads_like_a_clean_file() {
        let clean = format!(
            "{HEADER}\nDevice.,object,false,,\nDevice.On,param,true,xsd:boolean,true\nDevice.Note,param,false,xsd:string,\"a,b; c \"\n"
        );
        let saved = "\u{feff}My router;;;;\r\n\r\nKind; Path ;WRITABLE;Type;Value\r\nObject;Device.;FALSE;;\r\n;;;;\r\n\
                     param;Device.On ;TRUE;xsd:boolean;TRUE \r\nparam;Device.Note;FALSE;xsd:string;\"a,b; c \"";
        assert_eq!(parse(saved).unwrap(), parse(&clean).unwrap());
        assert_eq!(parse(&clean).unwrap()["Device.Note"].value, "a,b; c ");
    }

    #[test]
    fn a_bad_row_is_named_by_its_line() {
        for (row, cause) in [
            ("Device.A,thing,true,xsd:string,", "object or param"),
            ("Device.A,param,maybe,xsd:string,", "true or false"),
            ("Device.A,object,true,,", "must end in a dot"),
            ("Device.A.,param,true,xsd:string,", "must not end in a dot"),
            ("Device.A,param,true,,", "needs a type"),
            ("Device..A,param,true,xsd:string,", "no path"),
            ("Other.A,param,true,xsd:string,", "another root"),
            ("Device.,object,false,,", "twice"),
            ("Device.A,param,true,xsd:string,a,b", "more fields"),
        ] {
            let error = parse(&format!("{HEADER}\r\nDevice.,object,false,,\r\n\r\n{row}\r\n")).unwrap_err().to_string();
            assert!(error.starts_with("line 4: ") && error.contains(cause), "{error}");
        }
        assert!(parse("name,value\na,b").unwrap_err().to_string().contains("no header row"));
    }
}
