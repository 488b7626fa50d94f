//! Writes envelopes in UTF-8, with the declaration and the prefixes that the fussiest devices expect.

mod acs;
mod cpe;

use crate::xml::Writer;
use crate::{AcsMessage, CpeMessage, Envelope, Fault, Header, NAMESPACE_STEM, ParameterValue, fault_code};

const ENVELOPE_START: &str = concat!(
    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n",
    "<soap-env:Envelope xmlns:soap-env=\"http://schemas.xmlsoap.org/soap/envelope/\"",
    " xmlns:soap-enc=\"http://schemas.xmlsoap.org/soap/encoding/\"",
    " xmlns:xsd=\"http://www.w3.org/2001/XMLSchema\"",
    " xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\"",
    " xmlns:cwmp=\"",
);

impl Envelope<CpeMessage> {
    /// The body of a device's POST. A character that XML cannot carry is sent as U+FFFD.
    pub fn encode(&self) -> Vec<u8> {
        envelope(&self.header, |xml| match &self.body {
            CpeMessage::Request(request) => rpc(xml, request.name(), "", |xml| cpe::request(xml, request)),
            CpeMessage::Response(response) => rpc(xml, response.name(), "Response", |xml| cpe::response(xml, response)),
            CpeMessage::Fault(body) => fault(xml, body),
        })
    }
}

impl Envelope<AcsMessage> {
    /// The body of an ACS's reply. A character that XML cannot carry is sent as U+FFFD.
    pub fn encode(&self) -> Vec<u8> {
        envelope(&self.header, |xml| match &self.body {
            AcsMessage::Request(request) => rpc(xml, request.name(), "", |xml| acs::request(xml, request)),
            AcsMessage::Response(response) => rpc(xml, response.name(), "Response", |xml| acs::response(xml, response)),
            AcsMessage::Fault(body) => fault(xml, body),
        })
    }
}

fn envelope(header: &Header, body: impl FnOnce(&mut Writer) -> &mut Writer) -> Vec<u8> {
    let entries = [
        ("cwmp:ID", 1, header.id.clone()),
        ("cwmp:SessionTimeout", 0, header.session_timeout.map(|seconds| seconds.to_string())),
        ("cwmp:SupportedCWMPVersions", 0, header.supported_versions.as_ref().map(|versions| versions.join(","))),
        ("cwmp:UseCWMPVersion", 1, header.use_version.clone()),
    ];
    let mut xml = Writer::new();
    xml.raw(ENVELOPE_START).raw(NAMESPACE_STEM).display(header.namespace.0).raw("\"><soap-env:Header>");
    for (name, must_understand, text) in entries {
        if let Some(text) = text {
            xml.raw("<").raw(name).raw(" soap-env:mustUnderstand=\"").display(must_understand).raw("\">");
            xml.escaped(&text).raw("</").raw(name).raw(">");
        }
    }
    xml.raw("</soap-env:Header>").element("soap-env:Body", body).raw("</soap-env:Envelope>");
    xml.into_bytes()
}

fn rpc<'w>(
    xml: &'w mut Writer,
    method: &str,
    suffix: &str,
    arguments: impl FnOnce(&mut Writer) -> &mut Writer,
) -> &'w mut Writer {
    arguments(xml.raw("<cwmp:").name(method).raw(suffix).raw(">")).raw("</cwmp:").name(method).raw(suffix).raw(">")
}

fn fault<'w>(xml: &'w mut Writer, fault: &Fault) -> &'w mut Writer {
    xml.raw("<soap-env:Fault>")
        .text("faultcode", if fault_code::blames_request(fault.code) { "Client" } else { "Server" })
        .raw("<faultstring>CWMP fault</faultstring><detail><cwmp:Fault>")
        .number("FaultCode", fault.code)
        .text("FaultString", &fault.text)
        .each("SetParameterValuesFault", &fault.parameters, |xml, entry| {
            xml.text("ParameterName", &entry.name).number("FaultCode", entry.code).text("FaultString", &entry.text)
        })
        .raw("</cwmp:Fault></detail></soap-env:Fault>")
}

fn parameter_values<'w>(xml: &'w mut Writer, values: &[ParameterValue]) -> &'w mut Writer {
    xml.list("ParameterList", "cwmp:ParameterValueStruct", values, |xml, entry| {
        xml.text("Name", &entry.name);
        let Some(value) = &entry.value else { return xml };
        let value_type = entry.value_type.as_deref().unwrap_or("string");
        // The one type of TR-069 that comes from SOAP rather than from XML Schema.
        let prefix = if value_type == "base64" { "soap-enc:" } else { "xsd:" };
        xml.raw("<Value xsi:type=\"").raw(prefix).name(value_type).raw("\">").escaped(value).raw("</Value>")
    })
}
