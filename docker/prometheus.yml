global:
  scrape_interval: 2s
  evaluation_interval: 2s

rule_files:
  - prometheus-rules.yml

scrape_configs:
  - job_name: deltasift
    static_configs:
      - targets: ["deltasift:9464"]
