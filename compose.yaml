services:
  cellsense:
    build:
      context: .
      target: daemon # or train, for training jobs
      # args:
      #   EXTRAS: basler,lsl
    init: true
    restart: unless-stopped
    ports:
      - "8000:8000"
    volumes:
      - state:/state
      - type: bind
        source: ./cell.toml
        target: /config/cell.toml
        read_only: true
        bind:
          create_host_path: false
      # `devices:` would refuse to start without a device, and lose it when it is replugged.
      # So the container sees the host's /dev, and may open only these three kinds.
      - /dev:/dev
    device_cgroup_rules:
      - "c 166:* rw" # ttyACM: an Arduino, or the Myo's dongle
      - "c 188:* rw" # ttyUSB: a USB serial adapter
      - "c 81:* rw" # V4L2 cameras
      # - "c 189:* rw" # every USB device, which a Basler USB camera or a RealSense needs

volumes:
  state:
