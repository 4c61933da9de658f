PYTHON ?= python3
# For the Pythons that old GX and the oldest-supported run need, when PYTHON is not one.
OLD_GX_PYTHON ?= 3.11
PYTHON_39 ?= 3.9
PORT ?= 9092

UV := .venvs/uv/bin/uv
BIN := .venv/bin
PINS := pyproject.toml $(wildcard requirements/*)
OTHER_GX := 0.17.15 1.0.1 1.2.6
AIRFLOWS := 3.3.0 2.11.2
SPARK := 'pyspark==3.5.*' setuptools
PYTEST := -m pytest -q

.PHONY: help demo kafka lint test test-all simulate soak bench compare pins
.SECONDARY:

help:
	@grep -E '^[a-z-]+:.*## ' Makefile | sed -E 's/:.*## /\t/' | expand -t 12

demo: .venv/ready ## A real checkpoint through the whole pipeline; needs no Java, Docker or key
	@$(BIN)/convalesce-relay demo

kafka: ## Apache Kafka on 127.0.0.1:PORT until Ctrl-C; needs Java 17 and Maven
	@exec $(PYTHON) -m devtools.kafka --port $(PORT)

lint: .venv/ready ## ruff, strict mypy and the import rules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

test: lint ## Lint, then the tests on the newest GX and on 0.18
	$(BIN)/python $(PYTEST) -n 3 --dist worksteal
	@if $(UV) python find --no-project -q $(OLD_GX_PYTHON) >/dev/null || [ -n "$$CI" ]; then \
		$(MAKE) --no-print-directory test-gx-0.18.22; \
	else \
		echo "SKIPPED the tests on GX 0.18: they need Python $(OLD_GX_PYTHON) (OLD_GX_PYTHON)"; \
	fi

test-gx-%: .venvs/gx-%/ready
	.venvs/gx-$*/bin/python $(PYTEST) tests/gx -n 2 --dist loadfile

test-py39: .venvs/py39/ready
	.venvs/py39/bin/python $(PYTEST) -n 3 --dist worksteal

test-airflow-%: .venvs/airflow-%/ready
	.venvs/airflow-$*/bin/python $(PYTEST) -m slow tests/orchestrators/test_airflow.py

test-airflow-provider-0: .venvs/airflow-provider-0/ready
	.venvs/airflow-provider-0/bin/python $(PYTEST) -m slow tests/orchestrators/test_airflow.py

test-prefect: .venvs/prefect/ready
	.venvs/prefect/bin/python $(PYTEST) -m slow tests/orchestrators/test_prefect.py

test-dagster: .venvs/dagster/ready
	.venvs/dagster/bin/python $(PYTEST) -m slow tests/orchestrators/test_dagster.py

test-spark-%: .venvs/spark-%/ready
	.venvs/spark-$*/bin/python $(PYTEST) -m slow tests/gx/test_spark.py

test-lowest: .venvs/lowest/ready
	.venvs/lowest/bin/python $(PYTEST) -n 3 --dist worksteal

test-slow: .venv/ready .venvs/gx-0.18.22/ready .venvs/kubernetes/ready
	$(BIN)/python $(PYTEST) -m slow -n 2
	.venvs/gx-0.18.22/bin/python $(PYTEST) -m slow tests/gx

OTHER_ENVIRONMENTS := $(OTHER_GX:%=gx-%) py39 lowest $(AIRFLOWS:%=airflow-%) airflow-provider-0 prefect dagster spark-newest spark-0.18.22

test-all: test $(OTHER_ENVIRONMENTS:%=test-%) test-slow compare simulate soak ## Adds other versions, orchestrators, the chart and the fault runs

simulate: .venv/ready ## Relays and commands in memory, under 10,000 seeds of faults; SEEDS=n, or SEED=n to replay one
	$(BIN)/python -m devtools.simulation $(if $(SEED),--seed $(SEED)) $(if $(SEEDS),--seeds $(SEEDS))

soak: .venv/ready ## 100,000 events through three brokers while everything fails; SEED=n
	$(BIN)/python -m devtools.soak $(if $(SEED),--seed $(SEED))

BOTH_SIDES := .venv/ready .venvs/gx-0.18.22/ready .venvs/published-newest/ready .venvs/published-0.18.22/ready

bench: $(BOTH_SIDES) ## Speed, beside the published plugin; ONLY=groups, SCALE=n, WRITE=1
	$(BIN)/python -m benchmarks $(ONLY) $(if $(SCALE),--scale $(SCALE)) $(if $(WRITE),--write)

compare: $(BOTH_SIDES) ## Every fact that the published plugin sends, against ours
	$(BIN)/python -m devtools.compare

# GX is a host's own: the image has every other extra.
IMAGE_EXTRAS := gateway msk registry
COMPILE := $(UV) pip compile -q --universal --no-header --no-annotate pyproject.toml

pins: $(UV) ## Resolve requirements/dev.txt and image.txt again
	$(COMPILE) --python-version 3.9 --all-extras requirements/dev.in -o requirements/dev.txt
	$(COMPILE) --python-version 3.12 $(IMAGE_EXTRAS:%=--extra %) -o requirements/image.txt

$(UV):
	$(PYTHON) -m venv .venvs/uv
	.venvs/uv/bin/pip install -q uv

# $(call install,python,what to install) fills the environment that holds the target.
define install
	$(UV) venv -q --allow-existing --no-project --python $(1) $(@D)
	$(UV) pip install -q --compile-bytecode --python $(@D) $(2)
	@touch $@
endef

.venv/ready: $(PINS) | $(UV)
	$(call install,"$$(command -v $(PYTHON))",-e . -r requirements/dev.txt)

.venvs/py39/ready: $(PINS) | $(UV)
	$(call install,$(PYTHON_39),-e . -r requirements/dev.txt)

.venvs/gx-%/ready: $(PINS) | $(UV)
	$(call install,$(OLD_GX_PYTHON),-e .[registry] great_expectations==$* -r requirements/old-gx.txt -r requirements/test.in)

# The floors in pyproject.toml, under the newest test tools that accept them.
.venvs/lowest/ready: $(PINS) | $(UV)
	$(UV) pip compile -q --no-deps --resolution lowest-direct --python-version 3.9 --extra gateway --extra gx pyproject.toml -o .venvs/lowest.txt
	$(call install,$(PYTHON_39),-e .[gateway] -e .[gx] -c .venvs/lowest.txt -r requirements/old-gx.txt -r requirements/test.in)
	$(UV) pip install -q --python $(@D) --target $(@D)/service-client confluent-kafka==2.10.0

.venvs/airflow-%/ready: $(PINS) | $(UV)
	$(call install,$(OLD_GX_PYTHON),-e . apache-airflow==$* airflow-provider-great-expectations==1.0.0 -r requirements/test.in)

# The provider's 0.x operator, with the oldest Kafka client that an Airflow pins.
.venvs/airflow-provider-0/ready: $(PINS) | $(UV)
	$(call install,$(OLD_GX_PYTHON),-e . apache-airflow==2.11.2 airflow-provider-great-expectations==0.3.0 great_expectations==0.18.22 confluent-kafka==2.4.0 pandas==2.1.4 'marshmallow<4' -r requirements/test.in)

.venvs/prefect/ready: $(PINS) | $(UV)
	$(call install,$(OLD_GX_PYTHON),-e .[gx] prefect==3.10.0 -r requirements/test.in)

.venvs/dagster/ready: $(PINS) | $(UV)
	$(call install,$(OLD_GX_PYTHON),-e . dagster==1.13.27 dagster-ge==0.29.27 great_expectations==0.18.22 -r requirements/old-gx.txt -r requirements/test.in)

.venvs/spark-newest/ready: $(PINS) | $(UV)
	$(call install,$(OLD_GX_PYTHON),-e . $(SPARK) -r requirements/dev.txt)

.venvs/spark-0.18.22/ready: $(PINS) | $(UV)
	$(call install,$(OLD_GX_PYTHON),-e . $(SPARK) great_expectations==0.18.22 -r requirements/old-gx.txt -r requirements/test.in)

.venvs/kubernetes/ready:
	micromamba create -qy -p $(CURDIR)/$(@D) -c conda-forge kubernetes-helm kubernetes-server etcd kubernetes-client
	@touch $@

# The published plugin shares our import path, so it gets environments of its own.
PUBLISHED := convalesce-emit-gx==1.0.0 sqlalchemy psycopg2-binary pyarrow

.venvs/published-newest/ready: $(PINS) | $(UV)
	$(call install,"$$(command -v $(PYTHON))",$(PUBLISHED) great_expectations -c requirements/dev.txt)

.venvs/published-0.18.22/ready: $(PINS) | $(UV)
	$(call install,$(OLD_GX_PYTHON),$(PUBLISHED) great_expectations==0.18.22 -r requirements/old-gx.txt)
