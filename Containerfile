# A team's server, with its compilers. docs/deployment.md says how to run it.
FROM mambaorg/micromamba:2 AS micromamba

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates clang-22 libstdc++-12-dev lld-22 llvm-22 python3-venv \
 && rm -rf /var/lib/apt/lists/*
COPY --from=micromamba /bin/micromamba /usr/local/bin/micromamba

COPY . /src
RUN python3 -m venv /opt/rematviz \
 && /opt/rematviz/bin/pip install --no-cache-dir --constraint /src/constraints.txt '/src[postgres,triton]'

# A shared server runs only the programs that it is given, so Triton's LLVM needs a name.
RUN printf '#!/bin/sh\nexec /opt/rematviz/bin/python -P %s "$@"\n' \
      /opt/rematviz/lib/python3*/site-packages/rematviz/compilers/triton_llc.py > /usr/local/bin/triton-llc \
 && chmod +x /usr/local/bin/triton-llc

# The parser's tables are written beside the code, which the server's user may not do.
RUN /opt/rematviz/bin/rematviz analyze /src/static/examples/rollback.mir --order as-is > /dev/null

RUN useradd --create-home rematviz
USER rematviz
WORKDIR /home/rematviz
ENV PATH=/opt/rematviz/bin:/usr/local/bin:/usr/bin:/bin \
    REMATVIZ_HOST=0.0.0.0 \
    REMATVIZ_CLANG=/usr/bin/clang-22 \
    REMATVIZ_LLC=/usr/bin/llc-22:/usr/local/bin/triton-llc
RUN rematviz setup

EXPOSE 8000
HEALTHCHECK --start-period=30s CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/healthz')"]
CMD ["rematviz", "serve"]
