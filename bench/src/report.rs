//! The log, a line at a time, and the table that ends a run.

use std::collections::BTreeMap;

/// A row is large if its best peer takes this many microseconds, on the CPU and on a GPU.
const LARGE_FROM: [f64; 2] = [2000.0, 60.0];
/// With no peer to go by, it is large if its floor takes this many.
const LARGE_FLOOR_FROM: [f64; 2] = [250.0, 25.0];
/// The cells that are not peers.
const OWN: [&str; 4] = ["ours", "floor", "fresh-pages", "bad-guess"];

/// All times so far, in microseconds.
pub(crate) struct Report {
    rows: Vec<Row>,
    on_gpu: bool,
}

struct Row {
    op: String,
    name: String,
    times: BTreeMap<String, f64>,
}

impl Row {
    fn best_peer(&self) -> Option<(&str, f64)> {
        let peers = self.times.iter().filter(|(who, _)| !OWN.contains(&who.as_str()));
        peers.map(|(who, &time)| (who.as_str(), time)).min_by(|a, b| a.1.total_cmp(&b.1))
    }

    fn speed_up(&self) -> Option<f64> {
        Some(self.best_peer()?.1 / self.times.get("ours")?)
    }

    fn over_floor(&self) -> Option<f64> {
        Some(self.times.get("ours")? / self.times.get("floor")?)
    }

    fn group(&self, on_gpu: bool) -> String {
        let by_floor = self
            .times
            .get("floor")
            .is_some_and(|&floor| floor >= LARGE_FLOOR_FROM[usize::from(on_gpu)]);
        let is_large =
            self.best_peer().map_or(by_floor, |(_, time)| time >= LARGE_FROM[usize::from(on_gpu)]);
        match &*self.op {
            "where" | "tile" => format!("{} {}", self.op, if is_large { "large" } else { "small" }),
            _ => "other".into(),
        }
    }
}

impl Report {
    pub(crate) fn new(on_gpu: bool) -> Self {
        Self { rows: Vec::new(), on_gpu }
    }

    /// Prints a line of the log, and keeps its times.
    pub(crate) fn add(&mut self, op: &str, name: &str, times: &[(&str, f64)]) {
        let cells: String =
            times.iter().map(|(who, time)| format!("\t{who}={}", figure(*time))).collect();
        println!("{op}\t{name}{cells}");
        let index = self
            .rows
            .iter()
            .position(|row| row.op == op && row.name == name)
            .unwrap_or_else(|| {
                self.rows.push(Row { op: op.into(), name: name.into(), times: BTreeMap::new() });
                self.rows.len() - 1
            });
        self.rows[index].times.extend(times.iter().map(|&(who, time)| (who.into(), time)));
    }

    /// Adds a line of a peer's log. Any other line is passed on to the user.
    pub(crate) fn add_line(&mut self, line: &str) {
        if let [op, name, cell] = *line.split('\t').collect::<Vec<_>>()
            && let Some((who, time)) = cell.split_once('=')
            && let Ok(time) = time.parse()
        {
            return self.add(op, name, &[(who, time)]);
        }
        eprintln!("{line}");
    }

    /// Prints the ratios by group, and then the rows furthest from the floor.
    pub(crate) fn print_table(&self) {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        self.rows
            .iter()
            .for_each(|row| groups.entry(row.group(self.on_gpu)).or_default().push(row));
        let width =
            self.rows.iter().map(|row| row.op.len() + row.name.len() + 1).fold(24, usize::max);
        let print = |name: &str, [ours, who, peer, floor, speed_up, over]: [&str; 6]| {
            println!(
                "{name:width$} {ours:>10} {who:>12} {peer:>10} {floor:>10} {speed_up:>9} {over:>8}"
            );
        };
        let ratio = |ratio: Option<f64>| ratio.map_or(String::new(), |ratio| format!("{ratio:.2}"));
        let print_row = |row: &&Row| {
            let [ours, floor] = ["ours", "floor"]
                .map(|who| row.times.get(who).copied().map(figure).unwrap_or_default());
            let (who, peer) =
                row.best_peer().map(|(who, time)| (who, figure(time))).unwrap_or_default();
            let name = format!("{} {}", row.op, row.name);
            print(
                &name,
                [&ours, who, &peer, &floor, &ratio(row.speed_up()), &ratio(row.over_floor())],
            );
        };
        for (group, rows) in groups.iter().rev() {
            println!();
            print(
                &format!("{group} (us)"),
                ["ours", "best peer", "", "floor", "speed-up", "/ floor"],
            );
            rows.iter().for_each(print_row);
            let speed_ups: Vec<_> = rows.iter().filter_map(|row| row.speed_up()).collect();
            let overs: Vec<_> = rows.iter().filter_map(|row| row.over_floor()).collect();
            let worst = [
                speed_ups.iter().copied().reduce(f64::min),
                overs.iter().copied().reduce(f64::max),
            ];
            for (name, [speed_up, over]) in
                [("geometric mean", [mean(&speed_ups), mean(&overs)]), ("worst", worst)]
            {
                print(name, ["", "", "", "", &ratio(speed_up), &ratio(over)]);
            }
        }
        let mut ranked: Vec<_> =
            self.rows.iter().filter(|row| row.group(self.on_gpu).ends_with("large")).collect();
        ranked.sort_by(|a, b| {
            b.over_floor().unwrap_or(0.0).total_cmp(&a.over_floor().unwrap_or(0.0))
        });
        if !ranked.is_empty() {
            println!("\nlarge rows furthest from the floor");
            ranked.iter().take(5).for_each(print_row);
        }
    }
}

fn figure(microseconds: f64) -> String {
    format!("{microseconds:.*}", if microseconds < 5.0 { 3 } else { 1 })
}

fn mean(ratios: &[f64]) -> Option<f64> {
    let logarithms: f64 = ratios.iter().map(|ratio| ratio.ln()).sum();
    (!ratios.is_empty()).then(|| (logarithms / ratios.len() as f64).exp())
}
