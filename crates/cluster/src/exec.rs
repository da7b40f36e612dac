//! Runs a command in a container, over a WebSocket.
//!
//! kube opens the socket, and we speak the channel protocol ourselves. kube's `AttachedProcess` does not tell whether the
//! server can close a command's input, and passes a large copy through a pipe of 1 KiB.

use std::cell::Cell;
use std::io::{self, Read, Write};
use std::time::Duration;

use futures::{Sink, SinkExt, Stream, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::AttachParams;
use serde_json::Value;
use tokio::time::{sleep, timeout};
use tungstenite::Message;

use crate::client::attempt::AttemptError;
use crate::object::Object;
use crate::{ApiError, Cluster, ResourceType, Writer};

/// The first byte of each message names its channel.
const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
const CLOSE: u8 = 255;

const FRAME_BYTES: u64 = 256 << 10;
/// Pings keep a load balancer from dropping a silent command, and their answers show that the server is still there.
const PING_EVERY: Duration = Duration::from_secs(5);
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
/// While input is sent, pings wait behind it. A slow volume can hold it up for longer than a silence may last.
const LONGEST_STALL: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub struct Container<'a> {
    pub namespace: &'a str,
    pub pod: &'a str,
    /// Without a name, the server refuses a Pod that has several containers.
    pub name: Option<&'a str>,
}

/// Why a command has no exit code.
#[derive(Debug, thiserror::Error)]
pub enum ExecError {
    /// The container's runtime could not start the command, or has lost it.
    #[error("{0}")]
    Runtime(String),
    #[error("{0}")]
    NoSuchProgram(String),
    #[error("the connection ended before the command did ({0})")]
    ConnectionLost(String),
    /// The input could not be read, or the output could not be stored.
    #[error(transparent)]
    Local(#[from] io::Error),
}

/// A command that has been started.
pub struct Process {
    connection: kube::client::Connection,
}

impl Writer<'_> {
    pub async fn exec(
        &self,
        container: Container<'_>,
        command: &[&str],
        has_input: bool,
    ) -> Result<Process, ApiError> {
        self.cluster().exec(container, command, has_input).await
    }
}

impl Cluster<'_> {
    /// Starts a command that only reads, such as `stat`. Any other command takes a [`Writer`].
    pub async fn exec_to_read(
        &self,
        container: Container<'_>,
        command: &[&str],
    ) -> Result<Process, ApiError> {
        self.exec(container, command, false).await
    }

    /// It is retried only after a 401, since after any other failure the command may have started.
    async fn exec(
        &self,
        container: Container<'_>,
        command: &[&str],
        stdin: bool,
    ) -> Result<Process, ApiError> {
        let requests = ResourceType::of::<Pod>().within(container.namespace).requests()?;
        let params =
            AttachParams { container: container.name.map(Into::into), stdin, ..AttachParams::default() };
        let request = requests.exec(container.pod, command.iter().copied(), &params)?;
        let sessions = &self.client.sessions;
        let mut may_renew = sessions.can_renew();
        loop {
            let session = sessions.unexpired().await?;
            let error = match timeout(self.timeout(), session.client.connect(request.clone())).await {
                Ok(Ok(connection)) => return Ok(Process { connection }),
                Ok(Err(error)) => AttemptError::from(error).error,
                Err(_) => AttemptError::timed_out(&self.server(), self.timeout()).error,
            };
            if !error.is(401) || !std::mem::take(&mut may_renew) {
                return Err(error);
            }
            sessions.renew(&session).await?;
        }
    }
}

impl Process {
    /// Whether the command will see the end of its input. That takes Kubernetes 1.30.
    pub fn can_close_input(&self) -> bool {
        self.connection.supports_stream_close()
    }

    /// Passes on the input and the output, and returns the exit code. The streams may block: nothing else runs meanwhile.
    pub async fn finish(
        self,
        input: Option<&mut dyn Read>,
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
    ) -> Result<i32, ExecError> {
        let (can_close, is_sending) = (self.can_close_input(), Cell::new(input.is_some()));
        let (mut sink, mut stream) = self.connection.into_stream().split();
        let send = async {
            if let Some(input) = input {
                send_input(&mut sink, input, can_close).await?;
            }
            is_sending.set(false);
            loop {
                sleep(PING_EVERY).await;
                let _ = sink.send(Message::Ping(Default::default())).await;
            }
        };
        tokio::select! {
            ended = receive(&mut stream, stdout, stderr, &is_sending) => ended,
            unreadable = send => unreadable,
        }
    }
}

/// A failure to send is no error here: the command may have ended early, and then its status says why.
async fn send_input(
    sink: &mut (impl Sink<Message> + Unpin),
    input: &mut dyn Read,
    can_close: bool,
) -> Result<(), ExecError> {
    loop {
        let mut frame = Vec::with_capacity(FRAME_BYTES as usize + 1);
        frame.push(STDIN);
        if input.take(FRAME_BYTES).read_to_end(&mut frame)? == 0 {
            break;
        }
        let stalled =
            |_| ExecError::ConnectionLost(format!("no input was taken for {} s", LONGEST_STALL.as_secs()));
        if timeout(LONGEST_STALL, sink.send(Message::binary(frame))).await.map_err(stalled)?.is_err() {
            return Ok(());
        }
    }
    if can_close {
        let _ = sink.send(Message::binary(vec![CLOSE, STDIN])).await;
    }
    Ok(())
}

/// Reads until the server closes the socket, since output may follow the status.
async fn receive(
    stream: &mut (impl Stream<Item = tungstenite::Result<Message>> + Unpin),
    stdout: &mut dyn Write,
    stderr: &mut dyn Write,
    is_sending: &Cell<bool>,
) -> Result<i32, ExecError> {
    let mut status = Vec::new();
    let end = loop {
        match timeout(LONGEST_SILENCE, stream.next()).await {
            Ok(Some(Ok(Message::Binary(frame)))) => match frame.split_first() {
                Some((&STDOUT, data)) => stdout.write_all(data)?,
                Some((&STDERR, data)) => stderr.write_all(data)?,
                Some((&STATUS, data)) => status.extend(data),
                _ => {}
            },
            Ok(Some(Ok(Message::Close(_))) | None) => break "the server closed it".to_owned(),
            Ok(Some(Ok(_))) => {}
            Ok(Some(Err(error))) => break error.to_string(),
            Err(_) if is_sending.get() => {}
            Err(_) => break format!("the server was silent for {} s", LONGEST_SILENCE.as_secs()),
        }
    };
    exit_code(&serde_json::from_slice(&status).map_err(|_| ExecError::ConnectionLost(end))?)
}

fn exit_code(status: &Value) -> Result<i32, ExecError> {
    if status["status"] == "Success" {
        return Ok(0);
    }
    let cause = status.items("/details/causes").iter().find(|cause| cause["reason"] == "ExitCode");
    let code = cause.and_then(|cause| cause.text("/message").parse().ok()).filter(|code| *code != 0);
    let message = status.text("/message").to_owned();
    // The runtimes have no code for this, but they use the same words.
    code.ok_or(match message.rsplit_once("exec: ").filter(|_| message.contains("not found in $PATH")) {
        Some((_, cause)) => ExecError::NoSuchProgram(cause.trim_end_matches(": unknown").into()),
        None => ExecError::Runtime(message),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn received(frames: &[&[u8]]) -> (Result<i32, String>, Vec<u8>) {
        let mut stream =
            futures::stream::iter(frames.iter().map(|frame| Message::binary(frame.to_vec())).map(Ok));
        let mut stdout = Vec::new();
        let ended = receive(&mut stream, &mut stdout, &mut io::sink(), &Cell::new(false)).await;
        (ended.map_err(|error| error.to_string()), stdout)
    }

    #[tokio::test]
    async fn only_a_whole_status_gives_an_exit_code() {
        let success = b"\x03{\"status\": \"Success\"}";
        assert_eq!(received(&[b"\x01a", success, b"\x01b", b""]).await, (Ok(0), b"ab".to_vec()));
        let three = br#"{"details": {"causes": [{"reason": "ExitCode", "message": "3"}]}}"#;
        assert_eq!(received(&[&[&[STATUS][..], three].concat()]).await.0, Ok(3));
        assert_eq!(received(&[b"\x03{\"message\": \"no such file\"}"]).await.0, Err("no such file".into()));
        for frames in [&[&b"\x01a"[..]][..], &[&success[..12]], &[b"\x03"]] {
            assert!(received(frames).await.0.unwrap_err().contains("ended before the command did"));
        }
    }
}
