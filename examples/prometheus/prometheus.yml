# Make the token with `drover token create prometheus --role viewer`, and save it in the file named below.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: drover
    authorization:
      credentials_file: drover.token
    static_configs:
      - targets: ["127.0.0.1:7420"]
