//! The programs that a copy runs in the container. Each path is one argument, and none is read by a shell.

use std::cell::Cell;
use std::io::{Read, Write};

use anyhow::anyhow;
use cluster::{Cluster, Container, ExecError, Process, Writer};

use crate::engine::failure::{Code, Failure};

/// A command travels in a URL, which proxies limit to about 8 KiB.
const MOST_URL_BYTES: usize = 6000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stat {
    /// The type and the permissions, as in `st_mode`.
    pub mode: u32,
    pub size: u64,
    pub owner: (u64, u64),
}

impl Stat {
    pub fn is_folder(self) -> bool {
        self.mode >> 12 == 0o04
    }

    pub fn is_file(self) -> bool {
        self.mode >> 12 == 0o10
    }

    pub fn is_link(self) -> bool {
        self.mode >> 12 == 0o12
    }

    pub fn permissions(self) -> u32 {
        self.mode & 0o7777
    }
}

pub struct Pod<'a> {
    cluster: &'a Cluster<'a>,
    container: Container<'a>,
    /// What the last command has shown about the server.
    can_close_input: Cell<bool>,
}

impl<'a> Pod<'a> {
    pub fn new(cluster: &'a Cluster<'a>, container: Container<'a>) -> Self {
        Self { cluster, container, can_close_input: Cell::new(true) }
    }

    pub fn can_close_input(&self) -> bool {
        self.can_close_input.get()
    }

    /// Runs a command that only reads.
    pub async fn read(&self, command: &[&str], output: &mut dyn Write) -> Result<(), Failure> {
        self.finish(self.cluster.exec_to_read(self.container, command).await?, command, None, output).await
    }

    pub async fn change(
        &self,
        writer: &Writer<'_>,
        command: &[&str],
        input: Option<&mut dyn Read>,
    ) -> Result<(), Failure> {
        let process = writer.exec(self.container, command, input.is_some()).await?;
        self.finish(process, command, input, &mut std::io::sink()).await
    }

    /// Describes what a path leads to, through links.
    pub async fn stat_target(&self, path: &str) -> Result<Option<Stat>, Failure> {
        Ok(self.stat_with(&["stat", "-L"], &[path.to_owned()]).await?.pop().flatten())
    }

    /// Describes each path. One that does not exist gives `None`.
    pub async fn stat(&self, paths: &[String]) -> Result<Vec<Option<Stat>>, Failure> {
        self.stat_with(&["stat"], paths).await
    }

    async fn stat_with(&self, program: &[&str], paths: &[String]) -> Result<Vec<Option<Stat>>, Failure> {
        let mut found = Vec::new();
        for batch in batches(paths) {
            let mut output = Vec::new();
            match self.read(&[program, &["-c", "%f %s %u %g %n"], &batch].concat(), &mut output).await {
                // The words depend on the container's locale, so every complaint of `stat` counts as "not there".
                Err(failure) if failure.code != Code::Failed || !failure.message.contains("exit code 1:") => {
                    return Err(failure);
                }
                _ => found.extend(parse_stats(&String::from_utf8_lossy(&output), &batch)),
            }
        }
        Ok(found)
    }

    pub async fn checksums(&self, paths: &[String]) -> Result<Vec<String>, Failure> {
        let mut found = Vec::new();
        for batch in batches(paths) {
            let mut output = Vec::new();
            self.read(&[&["md5sum"], &batch[..]].concat(), &mut output).await?;
            let parsed = parse_checksums(&String::from_utf8_lossy(&output), &batch);
            found.extend(
                parsed.ok_or_else(|| {
                    anyhow!("md5sum in the container has not given a checksum for each file")
                })?,
            );
        }
        Ok(found)
    }

    async fn finish(
        &self,
        process: Process,
        command: &[&str],
        input: Option<&mut dyn Read>,
        output: &mut dyn Write,
    ) -> Result<(), Failure> {
        self.can_close_input.set(process.can_close_input());
        let (program, mut stderr) = (command.first().copied().unwrap_or_default(), Vec::new());
        let ended = process.finish(input, output, &mut stderr).await;
        let said = String::from_utf8_lossy(&stderr);
        let said = Vec::from_iter(said.lines().take(5)).join("; ");
        let problem = match ended {
            Ok(0) => return Ok(()),
            Ok(code) => format!("{program} in the container ended with exit code {code}: {said}"),
            Err(ExecError::Local(error)) => return Err(anyhow!(error).into()),
            Err(error) => format!("{program} in the container: {error}"),
        };
        // Some runtimes report a missing program through an exit code and standard error.
        if problem.contains("not found in $PATH") {
            return Err(anyhow!("the container lacks the program {program}, which the copy needs").into());
        }
        Err(Failure::new(Code::Failed, problem))
    }
}

/// Divides paths into groups that each fit into one command.
pub fn batches(paths: &[String]) -> Vec<Vec<&str>> {
    let (mut batches, mut size) = (Vec::<Vec<&str>>::new(), 0);
    for path in paths {
        let cost = "&command=".len()
            + url::form_urlencoded::byte_serialize(path.as_bytes()).map(str::len).sum::<usize>();
        size += cost;
        match batches.last_mut() {
            Some(batch) if size <= MOST_URL_BYTES => batch.push(path),
            _ => {
                batches.push(vec![path]);
                size = cost;
            }
        }
    }
    batches
}

/// A name may hold a line break, so the output is matched against the paths in their order.
fn parse_stats(mut output: &str, paths: &[&str]) -> Vec<Option<Stat>> {
    let mut next = |path: &&str| {
        let [mode, size, user, group, rest] = Vec::from_iter(output.splitn(5, ' '))[..] else { return None };
        let owner = (user.parse().ok()?, group.parse().ok()?);
        let stat = Stat { mode: u32::from_str_radix(mode, 16).ok()?, size: size.parse().ok()?, owner };
        output = rest.strip_prefix(path)?.strip_prefix('\n')?;
        Some(stat)
    };
    paths.iter().map(&mut next).collect()
}

fn parse_checksums(mut output: &str, paths: &[&str]) -> Option<Vec<String>> {
    let mut next = |path: &&str| {
        // GNU's md5sum escapes an odd name, and marks that line with a backslash. busybox prints the name as it is.
        let (checksum, rest) = output.trim_start_matches('\\').split_at_checked(32)?;
        output =
            if output.starts_with('\\') { rest.split_once('\n')?.1 } else { rest.get(path.len() + 3..)? };
        Some(checksum.to_owned())
    };
    paths.iter().map(&mut next).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_and_missing_names_do_not_shift_the_answers() {
        let stats = parse_stats("81a4 3 0 0 /a b\nc\n41ed 9 1 2 /d/\n", &["/a", "/a b\nc", "/gone", "/d/"]);
        assert_eq!(
            Vec::from_iter(stats.iter().map(|stat| stat.map(|stat| stat.size))),
            [None, Some(3), None, Some(9)]
        );
        let [a, b] = ["a", "b"].map(|digit| digit.repeat(32));
        for output in [format!("{a}  /x\ny\n{b}  /z\n"), format!("\\{a}  /x\\ny\n{b}  /z\n")] {
            assert_eq!(parse_checksums(&output, &["/x\ny", "/z"]), Some(vec![a.clone(), b.clone()]));
            assert_eq!(parse_checksums(&output[..40], &["/x\ny", "/z"]), None);
        }
    }

    #[test]
    fn many_paths_take_several_commands() {
        let paths = vec!["/é".repeat(20); 100];
        assert!(batches(&paths).len() > 2 && batches(&paths).concat() == paths);
    }
}
