//! What sloppy devices send, kind by kind, and what must be refused.
#![allow(clippy::unwrap_used, reason = "tests")]

use acsd_cwmp::limits::*;
use acsd_cwmp::*;

const IDENTITY: &str = "<DeviceId><Manufacturer>M</Manufacturer><OUI>00AABB</OUI><ProductClass>P</ProductClass>\
                        <SerialNumber>S1</SerialNumber></DeviceId>";

fn envelope(body: &str) -> String {
    format!("<s:Envelope xmlns:c=\"urn:dslforum-org:cwmp-1-1\"><s:Body>{body}</s:Body></s:Envelope>")
}

fn decode(text: impl AsRef<[u8]>) -> Result<Envelope<CpeMessage>, DecodeError> {
    Envelope::<CpeMessage>::decode(text.as_ref(), None).map(Option::unwrap)
}

fn message(body: &str) -> CpeMessage {
    decode(envelope(body)).unwrap().body
}

fn inform(content: &str) -> Result<Inform, DecodeError> {
    match decode(envelope(&format!("<c:Inform>{content}</c:Inform>")))?.body {
        CpeMessage::Request(CpeRequest::Inform(inform)) => Ok(inform),
        other => panic!("{other:?}"),
    }
}

/// A response in which `element` holds the first of two values.
fn response_with(element: &str) -> String {
    envelope(&format!(
        "<c:GetParameterValuesResponse><ParameterList><ParameterValueStruct><Name>A.B</Name>{element}</ParameterValueStruct>\
         <ParameterValueStruct><Name>A.C</Name><Value>next</Value></ParameterValueStruct></ParameterList>\
         </c:GetParameterValuesResponse>"
    ))
}

/// The first value of a [`response_with`], having checked that the second is unharmed.
fn first_value(body: &[u8], content_type: Option<&str>) -> ParameterValue {
    let message = Envelope::<CpeMessage>::decode(body, content_type).unwrap().unwrap().body;
    let CpeMessage::Response(CpeResponse::GetParameterValues(values)) = message else { panic!("{message:?}") };
    let [first, second] = <[_; 2]>::try_from(values).unwrap();
    assert_eq!((&*first.name, &*second.name, second.value.as_deref()), ("A.B", "A.C", Some("next")));
    first
}

#[test]
fn a_blank_body_is_an_empty_post() {
    for body in [&b""[..], b" \r\n\t", b"\0\0", b"\xEF\xBB\xBF\n", b"\xFF\xFE \0", b"\xFE\xFF"] {
        assert_eq!(Envelope::<CpeMessage>::decode(body, Some("text/xml")), Ok(None), "{body:?}");
    }
}

#[test]
fn structure_is_read_by_local_name_whatever_surrounds_it() {
    let clean = envelope(&format!("<c:Inform>{IDENTITY}<RetryCount>2</RetryCount></c:Inform>"));
    let variants = [
        clean.replace("s:", "").replace("c:", ""),
        clean.replace("s:", "SOAP_ENV-1.1:"),
        format!("\0\r\n 1a4\r\n<junk> </b> < <?xml version=\"1.0\">{clean}\0\0</x> <garbage \u{1a}"),
        format!("<!-- <Envelope> -->{clean}{clean}"),
        clean.replace("><", ">\r\n\t<!-- <a> --><?pi a > b?> <"),
        clean.replace("</", "<X_Vendor a='>' b=c d><OUI>no</OUI></X_Vendor><x/></"),
        clean.replace("<c:Inform>", "<X_First/><c:Inform >").replace("</OUI>", "</OUI\n>"),
        envelope(&format!("<c:Inform><RetryCount> 02 </RetryCount><Event/><ParameterList/>{IDENTITY}</c:Inform>")),
        clean.replace("DeviceId", "DeviceID"),
    ];
    for variant in variants {
        assert_eq!(decode(&variant).unwrap().body, decode(&clean).unwrap().body, "{variant}");
    }
}

#[test]
fn text_is_decoded_once_and_a_bad_character_spoils_nothing_else() {
    for (sent, read) in [
        ("  padded\r\n\t", "  padded\r\n\t"),
        ("&lt;&gt;&amp;&quot;&apos;&amp;amp;", "<>&\"'&amp;"),
        ("&#65;&#x42;&#X43;&#0000068;&#x1F600;", "ABCD😀"),
        ("a & b &c &nbsp; &amp &; &", "a & b &c &nbsp; &amp &; &"),
        (
            "&#; &#x; &#xD800; &#x110000; &#99999999999; &#+65; &#-1;",
            "&#; &#x; &#xD800; &#x110000; &#99999999999; &#+65; &#-1;",
        ),
        ("a\0b\u{1}c&#2;", "a\0b\u{1}c\u{2}"),
        ("x<![CDATA[</Value>&amp;]]>&amp;<![CDATA[]]]]><![CDATA[>]]>", "x</Value>&amp;&]]>"),
        ("a<!-- note -->b<?pi?>c", "abc"),
        ("I <3 a<b, c > d <", "I <3 a<b, c > d <"),
        ("<Loft> &amp; </i>", "<Loft> & </i>"),
        ("a<b>c</b><br/>d", "a<b>c</b><br/>d"),
        (&"<a>".repeat(2 * MAX_DEPTH), &"<a>".repeat(2 * MAX_DEPTH)),
        ("a<?b<!--c<!d", "a<?b<!--c<!d"),
    ] {
        let body = response_with(&format!("<Value>{sent}</Value>"));
        assert_eq!(first_value(body.as_bytes(), None).value.as_deref(), Some(read));
    }
}

#[test]
fn a_stray_comment_does_not_reach_into_a_later_value() {
    for (open, close) in [("<!--", "-->"), ("<?", "?>")] {
        let body =
            response_with(&format!("<Value>a{open}b</Value>")).replace("</s:Body>", &format!("{close}</s:Body>"));
        assert_eq!(first_value(body.as_bytes(), None).value, Some(format!("a{open}b")));
    }
}

#[test]
fn a_declaration_in_a_value_does_not_set_the_charset() {
    let file = "<?xml version='1.0' encoding='Big5'?>é";
    let body = response_with(&format!("<Value><![CDATA[{file}]]></Value>"));
    assert_eq!(first_value(body.as_bytes(), None).value.as_deref(), Some(file));
}

#[test]
fn a_list_of_versions_is_read_whatever_separates_them() {
    let offered = |list: &str| {
        let header = format!("<Header><SupportedCWMPVersions>{list}</SupportedCWMPVersions></Header>");
        decode(format!("<Envelope>{header}<Body><GetRPCMethods/></Body></Envelope>")).unwrap().header.supported_versions
    };
    for list in ["1.1,1.4", " 1.1 , 1.4,", "1.1 1.4", "v1.1;v1.4"] {
        assert_eq!(offered(list).unwrap(), ["1.1", "1.4"], "{list}");
    }
    assert_eq!([offered(""), offered(" , "), offered("(null)")], [None, None, None]);
}

#[test]
fn entities_of_a_dtd_are_not_expanded() {
    let body =
        format!("<!DOCTYPE e [<!ENTITY a \"text\"><!ENTITY b \"&a;&a;\">]>{}", response_with("<Value>&b;</Value>"));
    assert_eq!(first_value(body.as_bytes(), None).value.as_deref(), Some("&b;"));
}

#[test]
fn types_are_read_from_odd_attributes() {
    for (element, value, value_type) in [
        ("<Value xsi:type=\"xsd:int\">1</Value>", Some("1"), Some("int")),
        ("<Value nil x='a type=b' i:type = ' xs:int '>1</Value>", Some("1"), Some("int")),
        ("<Value a=it's type=int>1</Value>", Some("1"), Some("int")),
        ("<Value xsi:type=\"xsd:int>1</Value>", Some("1"), Some("int")),
        ("<Value xsi:type=xsd:string/>", Some(""), Some("string")),
        ("<Value xsi:type=\"xsd:\" />", Some(""), None),
        ("", None, None),
    ] {
        let read = first_value(response_with(element).as_bytes(), None);
        assert_eq!((read.value.as_deref(), read.value_type.as_deref()), (value, value_type), "{element}");
    }
}

#[test]
fn the_charset_is_that_of_the_mark_the_declaration_or_the_header() {
    let utf8 = response_with("<Value>é</Value>");
    let declared = |label: &str| format!("<?xml version='1.0' encoding = '{label}'?>{utf8}");
    let latin1 = |text: &str| text.chars().map(|c| c as u8).collect::<Vec<_>>();
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for (body, content_type) in [
        (latin1(&declared("iso-8859-1")), "text/xml; charset=utf-8"),
        (latin1(&utf8), "text/xml;Charset=\"Latin1\""),
        (latin1(&declared("no-such")), "text/xml; charset=windows-1252"),
        (declared("no-such").into_bytes(), "text/xml; charset=nor-this"),
        (declared("UTF-16").into_bytes(), "text/xml"),
        (format!("\u{feff}{}", declared("gbk")).into_bytes(), "text/xml"),
        (utf16(&format!("\u{feff}{}", declared("UTF-16")), u16::to_be_bytes), "text/xml; charset=utf-8"),
        (utf16(&format!("\u{feff}{utf8}"), u16::to_le_bytes), ""),
        (utf16(&utf8, u16::to_be_bytes), "text/xml; charset=UTF-16BE"),
    ] {
        assert_eq!(first_value(&body, Some(content_type)).value.as_deref(), Some("é"), "{content_type}");
    }
    assert_eq!(first_value(&latin1(&utf8), None).value.as_deref(), Some("\u{fffd}"));
}

#[test]
fn the_namespace_is_the_one_that_the_message_uses() {
    let urn = "urn:dslforum-org:cwmp-1-";
    for (outer, rpc, number) in [
        (format!("xmlns:a='{urn}0' xmlns:c='{urn}2'"), "<c:GetRPCMethods/>".to_owned(), 2),
        (format!("xmlns:c='{urn}0'"), format!("<GetRPCMethods xmlns='{urn}4'/>"), 4),
        (format!("xmlns:other='{urn}1'"), "<c:GetRPCMethods/>".to_owned(), 1),
        (String::new(), "<c:GetRPCMethods/>".to_owned(), 0),
    ] {
        let read = decode(format!("<Envelope {outer}><Body>{rpc}</Body></Envelope>")).unwrap();
        assert_eq!(read.header, Header { namespace: Namespace(number), ..Header::default() });
    }
}

#[test]
fn a_padded_id_is_kept_for_the_echo_and_trimmed_for_matching() {
    let id = |rpc| {
        decode(format!("<Envelope><Body><{rpc}/></Body><Header><ID> 7\n</ID></Header></Envelope>")).unwrap().header.id
    };
    assert_eq!(id("GetRPCMethods").as_deref(), Some(" 7\n"));
    assert_eq!(id("RebootResponse").as_deref(), Some("7"));
}

#[test]
fn identity_is_trimmed_and_required() {
    let padded = IDENTITY.replace("00AABB", " 00aabb\0").replace("S1", "\n s:1-%2D x\r\n").replace(">P<", "> <");
    let device = inform(&padded).unwrap().device;
    assert_eq!([&*device.oui, &device.product_class, &device.serial_number], ["00AABB", "", "s:1-%2D x"]);
    assert_eq!(inform(&IDENTITY.replace("S1", " ")), Err(DecodeError::NoIdentity("SerialNumber")));
    assert_eq!(inform(""), Err(DecodeError::NoIdentity("OUI")));
}

#[test]
fn standard_events_get_their_standard_spelling() {
    let sent = ["0 bootstrap", " 4  Value\tChange ", "6CONNECTIONREQUEST", "M REBOOT", "", "X 00AABB Link  up"];
    let events: String =
        sent.iter().map(|code| format!("<EventStruct><EventCode>{code}</EventCode></EventStruct>")).collect();
    let read = inform(&format!("{IDENTITY}<Event>{events}</Event><RetryCount>-1</RetryCount>")).unwrap();
    let codes: Vec<_> = read.events.iter().map(|event| &*event.code).collect();
    assert_eq!(codes, ["0 BOOTSTRAP", "4 VALUE CHANGE", "6 CONNECTION REQUEST", "M Reboot", "X 00AABB Link  up"]);
}

#[test]
fn a_fault_is_a_message_however_little_it_says() {
    for (content, code, text) in [
        ("", 0, ""),
        ("<faultcode>Server</faultcode><faultstring>broken</faultstring>", 0, "broken"),
        ("<faultcode>9002</faultcode><detail/>", 9002, ""),
        ("<detail><FaultCode>\n 09005 </FaultCode><FaultString>no <name></FaultString></detail>", 9005, "no <name>"),
        ("<faultstring>outer</faultstring><detail><c:Fault><FaultCode>oops</FaultCode></c:Fault></detail>", 0, "outer"),
    ] {
        let expected = Fault { code, text: text.into(), parameters: Vec::new() };
        assert_eq!(message(&format!("<s:Fault>{content}</s:Fault>")), CpeMessage::Fault(expected));
    }
}

#[test]
fn an_unusable_field_never_claims_success() {
    let CpeMessage::Request(CpeRequest::TransferComplete { outcome, .. }) = message("<TransferComplete/>") else {
        panic!()
    };
    assert_eq!(outcome.fault_code, None);
    let CpeMessage::Response(CpeResponse::Download(download)) = message("<DownloadResponse/>") else { panic!() };
    assert_eq!(download.status, Status::Deferred);
    assert_eq!(
        message("<AddObjectResponse><InstanceNumber>0</InstanceNumber></AddObjectResponse>"),
        CpeMessage::Response(CpeResponse::AddObject { instance: None, status: Status::Applied })
    );
}

#[test]
fn a_status_that_is_neither_0_nor_1_is_not_taken_for_either() {
    for (text, status) in [(" 01 ", Status::Deferred), ("9003", Status::Other(9003)), ("-1", Status::Other(-1))] {
        let read = message(&format!("<DeleteObjectResponse><Status>{text}</Status></DeleteObjectResponse>"));
        assert_eq!(read, CpeMessage::Response(CpeResponse::DeleteObject(status)));
    }
}

#[test]
fn deployment_results_may_come_as_an_array() {
    let entry = "<UUID>u</UUID><Fault><FaultCode>0</FaultCode></Fault>";
    let read = |results: String| message(&format!("<DUStateChangeComplete>{results}</DUStateChangeComplete>"));
    let array = read(format!("<Results>{}</Results>", format!("<OpResultStruct>{entry}</OpResultStruct>").repeat(2)));
    assert!(
        matches!(&array, CpeMessage::Request(CpeRequest::DuStateChangeComplete { results, .. }) if results.len() == 2)
    );
    assert_eq!(array, read(format!("<Results>{entry}</Results>").repeat(2)));
}

#[test]
fn a_document_cut_anywhere_is_refused() {
    let whole = response_with("<Value><![CDATA[a]]></Value><!-- b -->");
    for length in 1..whole.len() {
        assert!(matches!(decode(&whole[..length]), Err(DecodeError::Truncated | DecodeError::NoEnvelope)), "{length}");
    }
}

#[test]
fn broken_documents_are_refused_without_quoting_them() {
    assert_eq!(decode("<html><body>secret</body></html>"), Err(DecodeError::NoEnvelope));
    assert_eq!(decode(envelope("")), Err(DecodeError::NoMessage));
    for element in ["<Value>secret", "<Value>secret</Valu>", "<Value>secret</Value></secret>", "<secret><Value/>"] {
        let error = decode(response_with(element)).unwrap_err();
        assert!(
            matches!(error, DecodeError::MismatchedTag { .. }) && !error.to_string().contains("secret"),
            "{element}"
        );
    }
}

#[test]
fn each_limit_is_enforced() {
    let nested = |depth: usize| decode(envelope(&("<a>".repeat(depth - 2) + &"</a>".repeat(depth - 2))));
    assert!(nested(MAX_DEPTH).is_ok());
    assert_eq!(nested(MAX_DEPTH + 1), Err(DecodeError::TooDeep));

    let events = |count| inform(&format!("{IDENTITY}<Event>{}</Event>", "<EventStruct/>".repeat(count)));
    assert!(events(MAX_EVENTS).is_ok());
    let full_list = format!("<a>{}</a>", "<b/>".repeat(MAX_LIST_ENTRIES));
    for (error, what) in [
        (events(MAX_EVENTS + 1).unwrap_err(), "events"),
        (decode(vec![b' '; MAX_BODY_BYTES + 1]).unwrap_err(), "bytes"),
        (decode(envelope(&"<a/>".repeat(MAX_LIST_ENTRIES + 1))).unwrap_err(), "entries in one list"),
        (decode(envelope(&full_list.repeat(MAX_ELEMENTS / MAX_LIST_ENTRIES))).unwrap_err(), "elements"),
    ] {
        assert!(error.is_too_large() && error.to_string().ends_with(what), "{error}");
    }

    let long_id =
        format!("<Envelope><Header><ID>{}</ID></Header><Body><a/></Body></Envelope>", "x".repeat(MAX_HEADER_BYTES + 1));
    let long_serial = inform(&IDENTITY.replace("S1", &"x".repeat(MAX_IDENTIFIER_BYTES + 1))).unwrap_err();
    assert!(matches!(decode(long_id), Err(DecodeError::FieldTooLong { field: "ID header", .. })));
    assert!(
        matches!(long_serial, DecodeError::FieldTooLong { field: "SerialNumber", .. }) && !long_serial.is_too_large()
    );
}
