//! Reads a large file on a thread of its own, so that copying and unzipping overlap the work on its bytes.

use std::{
    io::{self, BufRead, BufReader, Cursor, Read},
    sync::mpsc::{Receiver, Sender, channel},
    thread,
};

const BLOCK: usize = 1 << 18;
const BLOCKS_AHEAD: usize = 8;
/// A smaller file is not worth a thread.
const SMALLEST: u64 = 1 << 22;

struct ReadAhead {
    blocks: Receiver<io::Result<Vec<u8>>>,
    block: Cursor<Vec<u8>>,
    /// Where used blocks go to be filled again. Fresh memory would cost more than the copying.
    used: Sender<Vec<u8>>,
}

/// Buffers `bytes`, which come from a file of this `size`.
pub fn read_ahead(mut bytes: impl Read + Send + 'static, size: u64) -> Box<dyn BufRead> {
    if size < SMALLEST {
        return Box::new(BufReader::with_capacity(1 << 16, bytes));
    }
    let ((sender, blocks), (used, spares)) = (channel(), channel());
    for _ in 0..BLOCKS_AHEAD {
        _ = used.send(Vec::with_capacity(BLOCK));
    }
    thread::spawn(move || {
        for mut block in spares {
            block.clear();
            let read = (&mut bytes).take(BLOCK as u64).read_to_end(&mut block);
            // What came before a fault is passed on first, so that the fault is placed at its row.
            if sender.send(Ok(block)).is_err() || !matches!(read, Ok(BLOCK)) {
                _ = read.map_err(|fault| sender.send(Err(fault)));
                break;
            }
        }
    });
    Box::new(ReadAhead { blocks, block: Cursor::default(), used })
}

impl BufRead for ReadAhead {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.block.fill_buf()?.is_empty()
            && let Ok(block) = self.blocks.recv()
        {
            _ = self.used.send(std::mem::replace(&mut self.block, Cursor::new(block?)).into_inner());
        }
        self.block.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.block.consume(length);
    }
}

impl Read for ReadAhead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.block.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Broken;

    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }

    #[test]
    fn every_byte_comes_before_the_end_or_the_fault() {
        for length in [0, BLOCK, 3 * BLOCK + 5] {
            let bytes: Vec<_> = (0..length).map(|index| (index % 251) as u8).collect();
            let (mut whole, mut cut) = (Vec::new(), Vec::new());
            read_ahead(Cursor::new(bytes.clone()), SMALLEST).read_to_end(&mut whole).unwrap();
            read_ahead(Cursor::new(bytes.clone()).chain(Broken), SMALLEST).read_to_end(&mut cut).unwrap_err();
            assert!(whole == bytes && cut == bytes);
        }
    }
}
