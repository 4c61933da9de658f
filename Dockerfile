FROM python:3.12-slim AS build
RUN python -m venv /opt/relay
COPY requirements/image.txt /source/requirements/
RUN /opt/relay/bin/pip install --no-cache-dir -r /source/requirements/image.txt
COPY . /source
RUN /opt/relay/bin/pip install --no-cache-dir --no-deps /source

FROM python:3.12-slim
COPY --from=build /opt/relay /opt/relay
RUN useradd --uid 10001 --create-home relay
USER 10001
ENV PATH=/opt/relay/bin:$PATH
EXPOSE 9464
ENTRYPOINT ["convalesce-relay"]
CMD ["run", "--metrics-port", "9464"]
