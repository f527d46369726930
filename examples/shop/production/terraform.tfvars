role_name     = "shop-app"
database_host = "db-1.shop.internal"
