app_subnet_cidr = "10.0.1.0/24"
database_host   = "db-1.shop.internal"
