"""Usage: relay.py PORT TARGET_PORT. Relays TCP on loopback with a round trip of 20 ms, connecting included."""

import asyncio
import contextlib
import sys
import time

ONE_WAY = 0.010


async def carry(reader, writer):
    queue = asyncio.Queue()

    async def deliver():
        while (item := await queue.get())[1]:
            await asyncio.sleep(item[0] - time.monotonic())
            writer.write(item[1])
        writer.close()

    delivery = asyncio.create_task(deliver())
    with contextlib.suppress(OSError):
        while data := await reader.read(1 << 18):
            queue.put_nowait((time.monotonic() + ONE_WAY, data))
    queue.put_nowait((0, b""))
    await delivery


async def serve(reader, writer):
    await asyncio.sleep(2 * ONE_WAY)
    upstream = await asyncio.open_connection("127.0.0.1", int(sys.argv[2]))
    await asyncio.gather(carry(reader, upstream[1]), carry(upstream[0], writer))


async def main():
    await (await asyncio.start_server(serve, "127.0.0.1", int(sys.argv[1]))).serve_forever()


asyncio.run(main())
