//! Plots a simulated campaign: `cargo run -p acsd-scheduler --example pacing > docs/pacing.svg`.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/scheduling/world.rs"]
mod world;

use world::{SURGE, Second, World};

const CAPACITY: usize = 10_000;
const SECONDS: u64 = 220;
const LEFT: f64 = 64.0;
const WIDTH: f64 = 700.0;
const BLUE: &str = "#1f66b3";
const ORANGE: &str = "#c8600c";

/// One chart. Both have the same time axis.
struct Panel {
    top: f64,
    height: f64,
    most: usize,
}

fn x(second: u64) -> f64 {
    LEFT + WIDTH * second as f64 / SECONDS as f64
}

fn label(x: f64, y: f64, anchor: &str, colour: &str, text: &str) {
    println!(r#"<text x="{x:.0}" y="{y:.0}" text-anchor="{anchor}" fill="{colour}">{text}</text>"#);
}

impl Panel {
    fn y(&self, value: usize) -> f64 {
        self.top + self.height * (1.0 - value.min(self.most) as f64 / self.most as f64)
    }

    fn frame(&self, title: &str, step: usize) {
        let (left, width, Self { top, height, .. }) = (x(SURGE.start), x(SURGE.end) - x(SURGE.start), self);
        println!(r##"<rect x="{left:.0}" y="{top}" width="{width:.0}" height="{height}" fill="#fdf0e3"/>"##);
        label(LEFT, top - 10.0, "start", "#000", title);
        for value in (0..=self.most).step_by(step) {
            self.rule(value, r##"stroke="#ddd""##);
            label(LEFT - 8.0, self.y(value) + 4.0, "end", "#555", &value.to_string());
        }
    }

    fn rule(&self, value: usize, style: &str) {
        println!(r#"<path d="M{LEFT} {:.0}h{WIDTH}" {style}/>"#, self.y(value));
    }

    fn line(&self, seconds: &[Second], colour: &str, value: impl Fn(&Second) -> usize) {
        let points: Vec<_> =
            seconds.iter().zip(1..).map(|(second, at)| format!("{:.0},{:.1}", x(at), self.y(value(second)))).collect();
        println!(r#"<polyline points="{}" fill="none" stroke="{colour}" stroke-width="2"/>"#, points.join(" "));
    }
}

fn main() {
    let mut world = World::campaign_with_surge(1, 1, 1, CAPACITY);
    world.run_until(SECONDS);
    let seconds = &world.seconds;
    let busy = seconds.iter().skip(5).take_while(|second| second.waiting > 0);
    let (least, most) = (busy.map(|second| second.least).min(), seconds.iter().map(|second| second.most).max());
    eprintln!(
        "{} devices; while some wait, {} to {} sessions are open",
        world.devices.len(),
        least.unwrap_or(0),
        most.unwrap_or(0)
    );

    println!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 790 500" font-family="sans-serif" font-size="13">"#
    );
    println!(r##"<rect width="790" height="500" fill="#fff"/>"##);
    let sessions = Panel { top: 32.0, height: 242.0, most: 11_000 };
    sessions.frame("Open sessions", 2000);
    for (value, name) in [(CAPACITY, "capacity"), (CAPACITY * 9 / 10, "90%")] {
        sessions.rule(value, r##"stroke="#333" stroke-dasharray="5 4""##);
        label(LEFT + WIDTH, sessions.y(value) - 5.0, "end", "#333", name);
    }
    sessions.line(seconds, ORANGE, |second| second.unasked);
    sessions.line(seconds, BLUE, |second| second.most);
    label(x(30), sessions.y(10_300), "start", BLUE, "all sessions");
    label(x(SURGE.start) - 6.0, sessions.y(2700), "end", ORANGE, "opened by devices unasked");
    label(x(SURGE.start.midpoint(SURGE.end)), sessions.top - 10.0, "middle", ORANGE, "surge");

    let peak = seconds.iter().map(|second| second.requests).max().unwrap_or(0);
    let requests = Panel { top: 318.0, height: 132.0, most: 4000 };
    requests.frame(&format!("Connection requests a second (the first second, with {peak}, is off the scale)"), 1000);
    requests.line(seconds, BLUE, |second| second.requests);
    (0..=SECONDS).step_by(20).for_each(|second| label(x(second), 468.0, "middle", "#555", &second.to_string()));
    label(x(SECONDS / 2), 490.0, "middle", "#555", "seconds");
    println!("</svg>");
}
