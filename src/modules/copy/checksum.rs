//! MD5 checksums. They guard against a damaged copy, and `md5sum` is the program that most images have for that.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use openssl::hash::{Hasher, MessageDigest};

pub const BUFFER_BYTES: usize = 256 << 10;

/// A stream that sums up what passes through it.
pub struct Summing<T> {
    stream: T,
    hasher: Hasher,
    pub size: u64,
}

impl<T> Summing<T> {
    pub fn new(stream: T) -> io::Result<Self> {
        Ok(Self { stream, hasher: Hasher::new(MessageDigest::md5())?, size: 0 })
    }

    pub fn checksum(&mut self) -> io::Result<String> {
        Ok(hex::encode(self.hasher.finish()?))
    }

    fn note(&mut self, data: &[u8]) -> io::Result<usize> {
        self.size += data.len() as u64;
        self.hasher.write_all(data).map(|()| data.len())
    }
}

impl<T: Read> Read for Summing<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        self.note(&buffer[..count])
    }
}

impl<T: Write> Write for Summing<T> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let count = self.stream.write(data)?;
        self.note(&data[..count])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

pub fn of(content: impl Read) -> io::Result<String> {
    let mut summing = Summing::new(io::sink())?;
    io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, content), &mut summing)?;
    summing.checksum()
}

pub fn of_file(path: &Path) -> io::Result<String> {
    of(File::open(path)?)
}
