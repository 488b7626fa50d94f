//! Reads envelopes. Elements are found by local name and in any order, and unknown ones are ignored.

mod acs;
mod cpe;

use crate::error::{check_count, check_length};
use crate::limits::{MAX_BODY_BYTES, MAX_HEADER_BYTES, MAX_IDENTIFIER_BYTES};
use crate::xml::{self, Document, Element};
use crate::{
    AcsMessage, AcsRequest, CpeMessage, CpeRequest, CpeResponse, DecodeError, Envelope, Fault, Header, NAMESPACE_STEM,
    Namespace, ParameterFault, ParameterValue,
};

impl Envelope<CpeMessage> {
    /// Reads what a device sent, given the body and `Content-Type` of its POST. `None` is an empty POST.
    pub fn decode(body: &[u8], content_type: Option<&str>) -> Result<Option<Self>, DecodeError> {
        let unknown = |name: String| match name.ends_with("Response") {
            true => CpeMessage::Response(CpeResponse::Unknown(name)),
            false => CpeMessage::Request(CpeRequest::Unknown(name)),
        };
        let mut envelope = decode(body, content_type, cpe::message, unknown)?;
        // A request's ID is echoed, so it stays as sent. An answer's is compared with ours, which has no padding.
        if let Some(Envelope { header: Header { id: Some(id), .. }, body }) = &mut envelope
            && !matches!(body, CpeMessage::Request(_))
        {
            *id = id.trim_matches(xml::is_padding).to_owned();
        }
        Ok(envelope)
    }
}

impl Envelope<AcsMessage> {
    /// Reads what an ACS sent, given the body and `Content-Type` of its reply. `None` is an empty reply.
    pub fn decode(body: &[u8], content_type: Option<&str>) -> Result<Option<Self>, DecodeError> {
        decode(body, content_type, |rpc| Ok(acs::message(rpc)), |name| AcsMessage::Request(AcsRequest::Unknown(name)))
    }
}

/// The message is the first element of the Body that `known` can read, or else the first of all.
fn decode<Body>(
    bytes: &[u8],
    content_type: Option<&str>,
    known: fn(Element) -> Result<Option<Body>, DecodeError>,
    unknown: fn(String) -> Body,
) -> Result<Option<Envelope<Body>>, DecodeError> {
    check_count("bytes", bytes.len(), MAX_BODY_BYTES)?;
    let text = xml::to_text(bytes, content_type);
    if text.chars().all(xml::is_padding) {
        return Ok(None);
    }
    let document = Document::parse(&text)?;
    let envelope = document.envelope();
    let soap_body = envelope.child("Body");
    for rpc in soap_body.children() {
        if let Some(body) = known(rpc)? {
            return Ok(Some(Envelope { header: header(envelope, rpc)?, body }));
        }
    }
    let rpc = soap_body.children().next().ok_or(DecodeError::NoMessage)?;
    let name = check_length("method name", rpc.name().to_owned(), MAX_IDENTIFIER_BYTES)?;
    Ok(Some(Envelope { header: header(envelope, rpc)?, body: unknown(name) }))
}

fn header(envelope: Element, rpc: Element) -> Result<Header, DecodeError> {
    let header = envelope.child("Header");
    let text = |name, field| {
        header.child(name).present().map(|element| check_length(field, element.text(), MAX_HEADER_BYTES)).transpose()
    };
    let trimmed = |text: &str| text.trim_matches(xml::is_padding).to_owned();
    let rpc = rpc.child("detail").child("Fault").present().unwrap_or(rpc);
    Ok(Header {
        namespace: namespace(rpc.prefix(), [rpc, envelope.child("Body"), envelope, header, header.child("ID")]),
        id: text("ID", "ID header")?,
        session_timeout: header.number("SessionTimeout"),
        supported_versions: text("SupportedCWMPVersions", "SupportedCWMPVersions header")?.and_then(versions),
        use_version: text("UseCWMPVersion", "UseCWMPVersion header")?.as_deref().map(trimmed),
    })
}

/// Whatever separates them. A list without a version offers nothing, and must not lock its device out.
fn versions(list: String) -> Option<Vec<String>> {
    let words = list.split(|c: char| !c.is_ascii_digit() && c != '.').filter(|word| !word.is_empty());
    Some(words.map(String::from).collect::<Vec<_>>()).filter(|versions| !versions.is_empty())
}

/// The CWMP namespace that `prefix` is bound to, else any that is declared, else the oldest.
fn namespace(prefix: &str, scopes: [Element; 5]) -> Namespace {
    let mut declared = None;
    for (name, value) in scopes.into_iter().flat_map(Element::attributes) {
        let Some(number) = value.trim_ascii().strip_prefix(NAMESPACE_STEM).and_then(|n| n.parse().ok()) else {
            continue;
        };
        if name.split_once(':').map_or("", |(_, bound)| bound) == prefix {
            return Namespace(number);
        }
        declared.get_or_insert(Namespace(number));
    }
    declared.unwrap_or_default()
}

/// Reads a SOAP fault, however many of the wrappers around its code are left out.
fn fault(soap: Element) -> Fault {
    let detail = soap.child("detail").present().unwrap_or(soap);
    let cwmp = detail.child("Fault").present().unwrap_or(detail);
    let text = cwmp.child("FaultString").present().unwrap_or(soap.child("faultstring"));
    let parameters = cwmp.children().filter(|child| child.is("SetParameterValuesFault")).map(|entry| ParameterFault {
        name: entry.field("ParameterName"),
        code: entry.number("FaultCode").unwrap_or(0),
        text: entry.field("FaultString"),
    });
    let code = cwmp.number("FaultCode").or_else(|| soap.number("faultcode")).unwrap_or(0);
    Fault { code, text: text.trimmed(), parameters: parameters.collect() }
}

fn parameter_values(rpc: Element) -> Vec<ParameterValue> {
    rpc.list("ParameterList", "ParameterValueStruct", |entry| {
        let value = entry.child("Value");
        ParameterValue {
            name: entry.field("Name"),
            value: value.present().map(Element::text),
            value_type: value.xsi_type().map(str::to_owned),
        }
    })
}

fn strings(parent: Element, name: &str) -> Vec<String> {
    parent.list(name, "string", Element::trimmed)
}

/// Each element called `name`, and its children. The schema repeats that element, but the standard's prose makes it an
/// array of structs, so an entry may be at either level.
fn repeated<'a>(rpc: Element<'a>, name: &'a str) -> impl Iterator<Item = Element<'a>> {
    let elements = rpc.children().filter(move |child| child.is(name));
    elements.flat_map(|element| std::iter::once(element).chain(element.children()))
}
