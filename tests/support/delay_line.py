"""Forwards packets between two TAP devices with a fixed delay, for kernels without netem.

usage: delay_line.py MILLISECONDS DEVICE DEVICE
"""

import collections
import contextlib
import fcntl
import os
import select
import struct
import sys
import time

# From <linux/if_tun.h>.
TUNSETIFF, TUNSETOFFLOAD = 0x400454CA, 0x400454D0
IFF_TAP, IFF_NO_PI, IFF_VNET_HDR = 0x2, 0x1000, 0x4000
TUN_F_CSUM, TUN_F_TSO4 = 0x1, 0x2


def open_tap_device(name):
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP | IFF_NO_PI | IFF_VNET_HDR))
    # Segmentation offload gives 64 KiB packets, a packet rate at which Python can forward 1 Gbit/s.
    fcntl.ioctl(device, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4)
    return device


def forward_packets(first_device, second_device, delay_seconds):
    in_flight = collections.deque()
    while True:
        timeout = max(in_flight[0][0] - time.monotonic(), 0) if in_flight else None
        for source in select.select([first_device, second_device], [], [], timeout)[0]:
            packet = os.read(source, 66_000)
            in_flight.append(
                (
                    time.monotonic() + delay_seconds,
                    second_device if source == first_device else first_device,
                    packet,
                )
            )
        while in_flight and in_flight[0][0] <= time.monotonic():
            _, destination, packet = in_flight.popleft()
            # A device that is down fails the write.
            with contextlib.suppress(OSError):
                os.write(destination, packet)


if __name__ == "__main__":
    devices = [open_tap_device(name) for name in sys.argv[2:]]
    print("ready", flush=True)
    forward_packets(*devices, float(sys.argv[1]) / 1000)
