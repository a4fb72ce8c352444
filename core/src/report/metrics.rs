//! A report's counts as Prometheus text.

use std::collections::BTreeSet;

use metrics::{counter, describe_counter, describe_gauge, gauge};
use metrics_exporter_prometheus::PrometheusBuilder;

use super::{KernelReport, Report};

impl Report {
    pub(super) fn to_metrics(&self) -> String {
        let recorder = PrometheusBuilder::new().build_recorder();
        // A recorder of the whole process would be the program's to choose.
        metrics::with_local_recorder(&recorder, || self.record());
        // The exporter's order differs from one call to the next. `# HELP` and `# TYPE` sort first.
        let text = recorder.handle().render();
        let in_order = |family: &str| {
            BTreeSet::from_iter(family.lines())
                .iter()
                .map(|it| format!("{it}\n"))
                .collect::<String>()
        };
        let families: BTreeSet<_> = text.split_terminator("\n\n").map(in_order).collect();
        Vec::from_iter(families).join("\n")
    }

    fn record(&self) {
        describe_gauge!("troika_devices", "Devices that do the work");
        describe_gauge!("troika_complete", "1 once the program has ended");
        describe_counter!("troika_launches_total", "Launches of a kernel");
        describe_counter!("troika_split_launches_total", "Launches that were split");
        describe_counter!(
            "troika_unsplit_launches_total",
            "Launches that ran whole on a merged device"
        );
        describe_counter!(
            "troika_kernel_moved_bytes_total",
            "Bytes copied between devices for a kernel"
        );
        describe_gauge!(
            "troika_kernel_seconds",
            "A kernel's time so far, going by the launches that were timed"
        );
        describe_counter!(
            "troika_link_bytes_total",
            "Bytes copied from one device to another"
        );

        gauge!("troika_devices").set(self.devices.len() as f64);
        gauge!("troika_complete").set(u8::from(self.complete));
        self.kernels.iter().for_each(KernelReport::record);
        for link in &self.transfers.links {
            let labels = [
                ("from", link.from.to_string()),
                ("to", link.to.to_string()),
                ("route", label(&link.route)),
            ];
            counter!("troika_link_bytes_total", &labels).absolute(link.bytes);
        }
    }
}

impl KernelReport {
    fn record(&self) {
        // Kernels in different modules' unnamed namespaces may demangle alike.
        let mut labels = vec![
            ("kernel", label(&self.demangled)),
            ("symbol", label(&self.name)),
        ];
        counter!("troika_launches_total", &labels).absolute(self.launches);
        counter!("troika_split_launches_total", &labels).absolute(self.split_launches);
        let moved = self.bytes_moved.unwrap_or(0);
        counter!("troika_kernel_moved_bytes_total", &labels).absolute(moved);
        if let Some(seconds) = self.seconds() {
            gauge!("troika_kernel_seconds", &labels).set(seconds);
        }
        for (reason, &count) in &self.unsplit_reasons {
            labels.push(("reason", label(reason)));
            counter!("troika_unsplit_launches_total", &labels).absolute(count);
            labels.pop();
        }
    }
}

/// The exporter takes a backslash to be escaping what follows it, unless it is doubled.
fn label(text: &str) -> String {
    text.replace('\\', r"\\")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_inside_its_label() {
        let mut report = Report::empty();
        report.kernels.push(KernelReport {
            name: "k".into(),
            demangled: "a\\\"} 1\nb\\\\n\\".into(),
            launches: 7,
            ..KernelReport::default()
        });

        let text = report.to_metrics();

        let line = r#"troika_launches_total{kernel="a\\\"} 1\nb\\\\n\\",symbol="k"} 7"#;
        assert!(text.lines().any(|it| it == line), "{text}");
    }
}
