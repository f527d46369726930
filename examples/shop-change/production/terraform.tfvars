app_subnet_cidr = "10.0.16.0/20"
database_host   = "db-2.shop.internal"
