use super::*;
use clap::Command;

fn load(file: &str, environment: &[(&str, &str)], flags: &[&str]) -> Result<Settings, String> {
    let mut sources = Sources::default();
    let mut read = || {
        sources.read_toml(file)?;
        sources.read_environment(environment.iter().map(|(name, value)| (name.into(), value.into())))?;
        sources.read_flags(
            &Settings::augment_args(Command::new("acsd").no_binary_name(true)).try_get_matches_from(flags)?,
        );
        sources.settings()
    };
    read().map_err(|error| format!("{error:#}"))
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    let file = "name = 'file'\nweight = 1\nsession_capacity = 7\nopen-access = true\njoin = ['a:1', 'b:2']";
    let environment =
        [("ACSD_NAME", "variable"), ("ACSD_WEIGHT", " 2\r"), ("ACSD_JOIN", "c:3, d:4"), ("ACSD_THREADS", "")];
    let settings = load(file, &environment, &["--name", "flag", "--open-access=false"]).unwrap();
    assert_eq!((settings.name().as_str(), settings.cluster.weight, settings.devices.session_capacity), ("flag", 2, 7));
    assert_eq!(settings.cluster.join, ["c:3", "d:4"]);
    assert!(!settings.devices.open_access);
    assert!(load("", &[], &["--open-access"]).unwrap().devices.open_access);
}

#[test]
fn a_table_is_the_start_of_its_keys() {
    assert_eq!(load("[api]\nlisten = '127.0.0.1:9'", &[], &[]).unwrap().api.api_listen.port(), 9);
    assert!(load("log-level = 'warn'\nlog.level = 'info'", &[], &[]).unwrap_err().contains("set twice"));
}

#[test]
fn an_unknown_setting_is_refused_with_the_nearest_name_in_the_same_spelling() {
    assert!(load("data-directory = 'x'", &[], &[]).unwrap_err().contains("the nearest is data-dir"));
    let complaint = load("", &[("ACSD_SESION_TIMEOUT", "1s")], &[]).unwrap_err();
    assert!(complaint.starts_with("in the environment") && complaint.contains("ACSD_SESSION_TIMEOUT"), "{complaint}");
}

#[test]
fn a_wrong_value_is_refused_even_where_a_flag_overrules_it() {
    for (file, remedy) in [
        ("drain-time = 30", "drain-time cannot be \"30\": write a duration"),
        ("log-format = 'xml'", "choose one of text, json"),
        ("open-access = 'maybe'", "open-access cannot be \"maybe\""),
        ("weight = [1, 2]", "one value"),
        ("proxies = ['10.0.0.0/33']", "10.0.0.0/8"),
        ("join = 'acs-1'", "host and port"),
        ("data-dir = ''", "give it a value"),
        ("data-dir = '~/acsd'", "path in full"),
        ("cluster-key-file = '~/key'", "path in full"),
        ("snapshot-floor = 16", "16MiB"),
    ] {
        let complaint = load(file, &[], &["--drain-time=1s"]).unwrap_err();
        assert!(complaint.contains(remedy), "{complaint}");
    }
}

#[test]
fn what_kubernetes_injects_is_passed_over_but_a_guess_at_a_port_setting_is_not() {
    let injected = [
        ("ACSD_PORT", "tcp://10.0.0.1:7547"),
        ("ACSD_SERVICE_HOST", "10.0.0.1"),
        ("ACSD_API_SERVICE_PORT_GRPC", "7557"),
        ("ACSD_API_PORT", "tcp://10.0.0.2:7557"),
        ("ACSD_PEERS_PORT_7567_UDP_PROTO", "udp"),
    ];
    assert!(load("", &injected, &[]).is_ok());
    assert!(load("", &[("ACSD_CWMP_PORT", "8080")], &[]).unwrap_err().contains("ACSD_CWMP_PORT"));
}

#[test]
fn only_devices_are_served_off_loopback_until_the_node_has_peers() {
    let alone = load("", &[], &[]).unwrap();
    assert!(alone.cwmp_listeners()[0].address.ip().is_unspecified());
    assert!(alone.api.api_listen.ip().is_loopback() && alone.peer_listen().ip().is_loopback());
    assert!(load("join = 'a:1'", &[], &[]).unwrap().peer_listen().ip().is_unspecified());
}

#[test]
fn each_listener_takes_the_options_that_follow_it() {
    let settings = load("", &[("ACSD_CWMP_LISTEN", "127.0.0.1:1, [::1]:2,cert=c,key=k,min-tls=1.3")], &[]).unwrap();
    let tls: Vec<_> = settings.cwmp_listeners().into_iter().map(|listener| listener.tls).collect();
    assert_eq!(tls, [None, Some(Identity { certificate: "c".into(), key: "k".into(), lowest: TlsVersion::V1_3 })]);
    for wrong in ["cert=c", ":1,cert=c", ":1,cert=c,key=k,min-tls=1.0", ":1,crt=c", "7547"] {
        assert!(values::listeners(wrong).is_err(), "{wrong}");
    }
}

#[test]
fn settings_that_contradict_each_other_are_refused() {
    for file in ["open-access = true\ncwmp-credentials-file = 'f'", "redirect-to-owner = true", "api-key-file = 'k'"] {
        assert!(load(file, &[], &[]).is_err(), "{file}");
    }
}
