# The `seismo` command, for `seismo watch`. docs/watching.md says how to run it.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --no-default-features --features aws

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home seismo \
    && install --directory --owner seismo /data /project
COPY --from=build /source/target/release/seismo /usr/local/bin/seismo
USER 10001
WORKDIR /project
ENTRYPOINT ["seismo"]
