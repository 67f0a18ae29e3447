# Closecall behind Caddy, which gets a certificate for CLOSECALL_SITE. See docs/service.md.
name: closecall

services:
  closecall:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    stop_grace_period: 30s
    environment:
      CLOSECALL_API_KEY: ${CLOSECALL_API_KEY:?Set it to a long random key}
      # Believe Caddy about HTTPS and the client's address. Only Caddy can reach this port, so never publish it.
      FORWARDED_ALLOW_IPS: "*"
    volumes:
      - data:/data
      - backups:/backups

  caddy:
    image: caddy:2
    restart: unless-stopped
    depends_on:
      - closecall
    environment:
      CLOSECALL_SITE: ${CLOSECALL_SITE:?Set it to a name such as closecall.example.com}
    ports:
      - "80:80"
      - "443:443"
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data

volumes:
  data:
  backups:
  certificates:
